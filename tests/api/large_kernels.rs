//! The schedules that only large arrays get. Most thresholds count by the compute unit, so a GPU of one reaches them soon.

use arraze::{Result, prelude::*};
use arraze_compiler::target::Machine;

use crate::{
    agreement::{EXACT, Inputs, Program, Tolerance::Relative, Trial},
    oclgrind::findings,
    support::{Backend, device, schedules},
};

fn small_gpu(device: Device) -> Backend {
    Backend::new(device, Machine { compute_units: 1, ..Target::gpu().into() }.into(), "a GPU of one unit")
}

/// The device's own schedules, those for narrower vectors, and those of [`small_gpu`].
fn backends() -> impl Iterator<Item = Backend> {
    let narrow = (device().kind() == DeviceKind::Cpu).then(|| Backend::new(device(), Target::cpu(), "8 lanes"));
    schedules().take(1).flat_map(|own| [small_gpu(own.device.clone()), own]).chain(narrow)
}

/// Small whole numbers, so that sums are exact in any order.
fn whole<D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<f32, D> {
    let mut random = fastrand::Rng::with_seed(1);
    Array::from_shape_simple_fn(shape, || f32::from(random.i8(-9..=9)))
}

fn packs(p: &mut Program) {
    let x = p.input(whole((65, 260)));
    p.agrees("a map", x * x + 1.0, EXACT);
    p.agrees("rows into columns", x.sum_axis(Axis(1)).dot(x), EXACT);
    p.agrees("short loops", iterate(3, x.flatten(), |x| x + x), EXACT);
}

fn products(p: &mut Program) {
    let (a, b) = (p.input(whole((68, 24))), p.input(whole((24, 164))));
    p.agrees("tiles of 8 × 8", a.dot(b), EXACT);
    p.agrees("a narrow result", b.t().dot(a.slice(s![..44, ..]).t()), EXACT);
}

/// A machine like this one, but for which no array is too small for the schedules of the largest.
fn eager(device: Device, machine: Machine) -> Backend {
    Backend::new(device, Machine { long_points: 64, compute_units: 1, ..machine }.into(), "an eager machine")
}

fn short_rows(p: &mut Program) {
    let (threes, fours, blocks) = (p.input(whole((1401, 3))), p.input(whole((1030, 4))), p.input(whole((470, 3, 3))));
    p.agrees("records of three", threes * threes.sum_axis(Axis(1)).insert_axis(Axis(1)), EXACT);
    p.agrees("records of flags", fours.gt(fours.slice(s![..1, ..])), EXACT);
    p.agrees("small matrices", blocks.matmul(blocks), EXACT);
    let (tall, wide) = (p.input(whole((1103, 21))), p.input(whole((19, 1101))));
    p.agrees("short rows less their sums", tall - tall.sum_axis(Axis(0)), EXACT);
    p.agrees("a transpose into short rows", wide.t() + 1.0, EXACT);
    let (sevens, slim) = (p.input(whole((701, 7))), p.input(whole((6, 1001))));
    p.agrees("rows of seven", sevens * sevens.slice(s![..1, ..]), EXACT);
    p.agrees("a transpose into seven rows", -sevens.t(), EXACT);
    p.agrees("a transpose into six columns", -slim.t(), EXACT);
    p.agrees("turned rows less their sums", slim.t() - slim.sum_axis(Axis(0)).insert_axis(Axis(1)), EXACT);
    p.agrees("a thin product", tall.dot(wide.slice(s![..6, ..21]).t()), EXACT);
    let long = p.input(whole((9, 4000)));
    p.agrees("scans of rows of several tiles", long.cumsum(Axis(1)), EXACT);
}

#[test]
fn short_rows_are_taken_whole() {
    let cpus = [4, 8, 16].map(|vector_lanes| Machine { vector_lanes, ..Target::cpu().into() });
    let machines = cpus.into_iter().filter(|_| device().kind() == DeviceKind::Cpu).chain([Target::gpu().into()]);
    let backends = machines.map(|machine| eager(device(), machine));
    Trial::new(short_rows).assert_holds(backends, &[Rewriting::Stable], &[Inputs::Arguments]);
}

/// Each result has a shape of its own, and so a kernel.
fn double_vectors(p: &mut Program) {
    let close = Relative(1e-6);
    let (line, long, rows) = (p.input(whole(4107)), p.input(whole(12_409)), p.input(whole((17, 301))));
    p.agrees("a ragged map", line.exp(), close);
    p.agrees("every third", long.slice(s![..;3]).tanh(), close);
    p.agrees("a border", rows.pad([[1, 1], [2, 3]], Boundary::Constant(1.0)).exp(), close);
    p.agrees("bytes and flags", rows.exp().cast::<u8>().gt(7), EXACT);
    let positions = p.input(whole(4111).mapv(|x| (x as i32 + 9) * 200));
    p.agrees("a gather", line.at(positions).exp(), close);
}

/// More values at once than any CPU has registers, and a left operand that several steps of columns share.
fn crowded_registers(p: &mut Program) {
    let (points, centres) = (p.input(whole((531, 12))), p.input(whole((41, 12))));
    let offset = points.insert_axis(Axis(1)) - centres.insert_axis(Axis(0));
    p.agrees("least distances", (offset * offset).sum_axis(Axis(2)).min_axis(Axis(1)), EXACT);
    let x = p.input(whole(2003));
    let [a, b, c] = iterate(5, [x, -x, x * x], |[a, b, c]| [(b - a) + (c - b), (a + c) - (b + b), (a - c) + b]);
    p.agrees("slots that feed each other", a + b * 3.0 - c, EXACT);
    let (left, right) = (p.input(whole((27, 107))), p.input(whole((27, 149))));
    p.agrees("a turned left operand", left.t().dot(right), EXACT);
    p.agrees("the same in doubles", left.cast::<f64>().t().dot(right.cast::<f64>()), EXACT);
}

#[test]
fn every_width_of_vector_gives_the_same_results() {
    let cpus = [4, 8, 16].map(|vector_lanes| Machine { vector_lanes, ..Target::cpu().into() });
    let machines = if device().kind() == DeviceKind::Gpu { vec![Target::gpu().into()] } else { cpus.to_vec() };
    let trial = Trial::new(|p| [double_vectors, crowded_registers].iter().for_each(|add| add(p)));
    let backends = machines.into_iter().map(|machine| eager(device(), machine));
    trial.assert_holds(backends, &[Rewriting::Stable], &[Inputs::Arguments]);
}

#[test]
fn only_a_map_through_our_own_functions_takes_double_vectors() -> Result<()> {
    let x = whole(5000);
    let is_doubled = |function: fn(Expr1<f32>) -> Expr1<f32>| -> Result<bool> {
        Ok(Device::offline(Target::cpu()).jit(function).explain(&x)?.to_opencl().contains("float16"))
    };
    assert!(is_doubled(|x| x.exp() * x)?);
    assert!(
        !is_doubled(|x| x * x)?
            && !is_doubled(|x| x.exp().sin())?
            && !is_doubled(|x| x.exp().sum_axis(Axis(0)).insert_axis(Axis(0)))?
    );
    Ok(())
}

#[test]
fn records_and_walks_have_no_race() {
    let found = findings(|oclgrind| {
        let backend = eager(oclgrind.device, Target::gpu().into());
        Trial::new(short_rows).assert_holds([backend].into_iter(), &[Rewriting::Stable], &[Inputs::Arguments]);
        Ok(())
    });
    assert_eq!(found.unwrap_or_default(), "");
}

#[test]
fn packs_and_large_tiles_have_no_race() {
    let trial = Trial::new(|p| [packs, products].iter().for_each(|add| add(p)));
    let found = findings(|oclgrind| {
        trial.assert_holds([small_gpu(oclgrind.device)].into_iter(), &[Rewriting::Stable], &[Inputs::Arguments]);
        Ok(())
    });
    assert_eq!(found.unwrap_or_default(), "");
}

#[test]
fn awkward_shapes_agree_with_the_interpreter() {
    let trial = Trial::new(|p| {
        packs(p);
        let (x, weights) = (p.input(whole((301, 131))), p.input(whole((131, 3))));
        p.agrees("a strided row that every row shares", x.dot(weights), EXACT);
        p.agrees("a turned softmax", (x.t() / 8.0).softmax(Axis(1)), Relative(2e-6));
        p.agrees("ragged rows of doubles", x.cast::<f64>().cumsum(Axis(1)), EXACT);
        p.agrees("a scan down wide columns", x.cumsum(Axis(0)), EXACT);
        let slim = p.input(whole((701, 6)));
        p.agrees("a transpose of six columns", slim.t() + 1.0, EXACT);
        let (pairs, fours) = (p.input(whole((2051, 2))), p.input(whole((1027, 4))));
        p.agrees("rows of two", pairs.sum_axis(Axis(1)), EXACT);
        p.agrees("the last of four", fours.slice(s![.., 3]) + 1.0, EXACT);
        let thin = p.input(whole((2001, 3)));
        p.agrees("rows of three", thin * thin.sum_axis(Axis(1)).insert_axis(Axis(1)), EXACT);
    });
    trial.assert_holds(backends(), &[Rewriting::Stable], &[Inputs::Arguments]);
}

#[test]
fn every_tile_of_a_product_gives_what_ndarray_does() -> Result<()> {
    let shapes = [
        [316, 28, 324],
        [131, 50, 133],
        [260, 36, 52],
        [300, 40, 31],
        [29, 700, 30],
        [10, 2100, 50],
        [900, 60, 5],
        [300, 5, 200],
    ];
    let lefts: Vec<_> = shapes.iter().map(|&[rows, depth, _]| whole((depth, rows))).collect();
    let rights: Vec<_> = shapes.iter().map(|&[_, depth, columns]| whole((depth, columns))).collect();
    let all = |a: Vec<Expr2<f32>>, b: Vec<Expr2<f32>>| a.iter().zip(b).map(|(a, b)| a.t().dot(b)).collect::<Vec<_>>();
    for backend in backends() {
        for ((product, a), b) in backend.jit(all).call((&lefts, &rights))?.iter().zip(&lefts).zip(&rights) {
            assert!(product.to_ndarray()? == a.t().dot(b), "{:?} by {:?} under {backend}", a.dim(), b.dim());
        }
    }
    Ok(())
}

#[test]
fn short_axes_of_a_long_reduction_are_unrolled() -> Result<()> {
    let (points, centres, blocks) = (whole((5503, 12)), whole((65, 12)), whole((12_301, 7, 7)));
    let both = |points: Expr2<f32>, centres: Expr2<f32>, blocks: Expr3<f32>| {
        let offset = points.insert_axis(Axis(1)) - centres.insert_axis(Axis(0));
        ((offset * offset).sum_axis(Axis(2)).min_axis(Axis(1)), blocks.matmul(blocks))
    };
    for backend in backends() {
        let (nearest, squares) = download(backend.jit(both).call((&points, &centres, &blocks))?).wait()?;
        for (point, nearest) in points.outer_iter().zip(nearest.to_vec()).rev().step_by(97) {
            let least = (&centres - &point).pow2().sum_axis(Axis(1)).fold(f32::INFINITY, |least, &d| least.min(d));
            assert_eq!(nearest, least, "{backend}");
        }
        for (block, square) in blocks.outer_iter().zip(squares.outer_iter()).rev().step_by(97) {
            assert_eq!(square, block.dot(&block), "{backend}");
        }
    }
    Ok(())
}

/// The classes fill two vectors of 16 or three of 8, the last in part. These stay in registers through every pass over a row.
#[test]
fn short_rows_of_vectors_are_unrolled() -> Result<()> {
    let (points, weights) = (whole((20_011, 11)), whole((21, 11)) / 64.0);
    let classify = |points: Expr2<f32>, weights: Expr2<f32>| {
        let scores = points.dot(weights.t());
        (scores.softmax(Axis(1)), scores.argmax_axis(Axis(1)))
    };
    let scores = points.dot(&weights.t());
    for backend in backends() {
        let (shares, best) = download(backend.jit(classify).call((&points, &weights))?).wait()?;
        for ((scores, shares), best) in scores.outer_iter().zip(shares.outer_iter()).zip(best) {
            let (expected, most) = (scores.exp() / scores.exp().sum(), scores.fold(f32::MIN, |a, &b| a.max(b)));
            assert!((expected - shares).iter().all(|error| error.abs() < 1e-6), "{backend}");
            assert_eq!(scores.iter().position(|&score| score == most), Some(best as usize), "{backend}");
        }
    }
    Ok(())
}
