//! Simple functions over awkward shapes. Each time is divided by its own floor, so a cliff stands out from its row.

use arraze::{ndarray::IxDyn, prelude::*};
use example_support::{Precise, Result};
use rayon::prelude::*;

use super::Setting;
use crate::{
    driver::{Driver, Peaks},
    harness::{Harness, Mode, Work},
    report::{Report, figure, times},
    suite::Size,
};

const BUDGET_MS: f64 = 40.0;
/// How many elements of each result are compared with their references: both ends, and random ones.
const SAMPLED: usize = 6;

/// A function of a matrix, and one element of its result in `f64`.
type Function<T> = (&'static str, fn(Expr2<T>) -> Expr2<T>, fn(ArrayView2<f32>, usize, usize) -> f64);

fn functions<T: Precise>() -> [Function<T>; 8] {
    fn sum(line: ArrayView1<f32>, term: impl Fn(f64) -> f64) -> f64 {
        line.fold(0.0, |sum, &x| sum + term(x.into()))
    }
    fn standardize<T: Precise>(x: Expr2<T>) -> Expr2<T> {
        let centred = x - x.mean_axis(Axis(0));
        centred / (centred * centred).mean_axis(Axis(0)).sqrt()
    }
    fn standard_score(x: ArrayView2<f32>, i: usize, j: usize) -> f64 {
        let mean = sum(x.column(j), |x| x) / x.nrows() as f64;
        (f64::from(x[[i, j]]) - mean) / (sum(x.column(j), |x| (x - mean).powi(2)) / x.nrows() as f64).sqrt()
    }
    [
        ("scale by a row", |x| x * x.slice(s![..1, ..]), |x, i, j| f64::from(x[[i, j]]) * f64::from(x[[0, j]])),
        ("transpose", |x| -x.t(), |x, i, j| -f64::from(x[[j, i]])),
        ("row sums", |x| x.sum_axis(Axis(1)).insert_axis(Axis(1)), |x, i, _| sum(x.row(i), |x| x)),
        ("column sums", |x| x.sum_axis(Axis(0)).insert_axis(Axis(0)), |x, _, j| sum(x.column(j), |x| x)),
        ("softmax", |x| x.softmax(Axis(1)), |x, i, j| f64::from(x[[i, j]]).exp() / sum(x.row(i), f64::exp)),
        ("standardize", standardize, standard_score),
        ("row cumsum", |x| x.cumsum(Axis(1)), |x, i, j| sum(x.slice(s![i, ..=j]), |x| x)),
        ("column cumsum", |x| x.cumsum(Axis(0)), |x, i, j| sum(x.slice(s![..=i, j]), |x| x)),
    ]
}

/// One function at one shape.
struct Point {
    function: &'static str,
    shape: String,
    launches: u64,
    ms: f64,
    floor_ms: f64,
}

impl Point {
    fn cost(&self) -> f64 {
        self.ms / self.floor_ms
    }
}

struct Sweep<'a> {
    setting: &'a Setting,
    device: Device,
    peaks: Peaks,
    /// What every input is cut from.
    noise: &'a [f32],
    points: Vec<Point>,
    failures: Vec<String>,
}

pub fn run(setting: &Setting, report: &mut Report) -> Result {
    let device = setting.open()?;
    let peaks = Driver::open(&device)?.peaks()?;
    // The sides of a square matrix and of a square product, each with two primes near it.
    let ([side, prime_rows, prime_cols], [order, prime_m, prime_n]) = match setting.size {
        Size::Gpu => ([8192, 8191, 8179], [4096, 4093, 4091]),
        Size::Cpu => ([4096, 4093, 4091], [1024, 1021, 1019]),
        Size::Small => ([128, 127, 113], [32, 31, 29]),
    };
    let len = side * side;
    let noise = Harness::new(&device, None, Mode::Check).between(0.0, 1.0, len + 1).to_vec();
    let mut sweep = Sweep { setting, device, peaks, noise: &noise, points: Vec::new(), failures: Vec::new() };

    for _ in 0..setting.rounds {
        let shapes =
            [[side, side], [prime_rows, prime_cols], [len / 3, 3], [3, len / 3], [len / 20, 20], [20, len / 20]];
        shapes.into_iter().try_for_each(|shape| sweep.matrix::<f32>(shape, false))?;
        [[side, side], [len / 20, 20]].into_iter().try_for_each(|shape| sweep.matrix::<f32>(shape, true))?;
        let products = [
            [1, order, order, order],
            [1, prime_m, prime_n, prime_m],
            [1, side, side, 3],
            [1, 3, side, side],
            [1, side, 3, side],
            [1, len / 32, 32, 32],
            [1, 32, len / 64, 32],
            [len / 18, 3, 3, 3],
            [len / 128, 8, 8, 8],
            [len / 2048, 32, 32, 32],
        ];
        products.into_iter().try_for_each(|shape| sweep.product::<f32>(shape, [false; 2]))?;
        [[true, false], [false, true]].into_iter().try_for_each(|turned| sweep.product::<f32>(products[0], turned))?;
        if peaks.has_f64() {
            sweep.matrix::<f64>([side / 2, side], false)?;
            sweep.product::<f64>(products[0], [false; 2])?;
        }
    }

    report.say(peaks);
    tabulate(&sweep.points, report);
    report.failures.extend(sweep.failures);
    Ok(())
}

impl<'a> Sweep<'a> {
    /// An input of this shape, on the host and on the device. One that is `turned` lies there as its transpose.
    fn input<T: Precise + From<f32>, D: Dimension>(
        &self,
        shape: D,
        turned: bool,
        offset: usize,
    ) -> Result<(ArrayView<'a, f32, D>, DeviceArray<T, D>)> {
        let elements = &self.noise[offset..][..shape.size()];
        let view = ArrayView::from_shape(shape.set_f(turned), elements)?;
        let stored = if turned { view.t().raw_dim() } else { view.raw_dim() };
        let stored = Array::from_shape_vec(stored, elements.par_iter().map(|&x| T::from(x)).collect())?;
        Ok((view, self.device.upload::<Expr<T, D>>(stored)?))
    }

    fn target(&self) -> Target {
        self.setting.target.clone().unwrap_or_else(|| self.device.target())
    }

    fn matrix<T: Precise + From<f32>>(&mut self, [rows, cols]: [usize; 2], turned: bool) -> Result {
        let (view, x) = self.input::<T, _>(Ix2(rows, cols), turned, 0)?;
        let shape = format!("{rows}×{cols}{}{}", if turned { " transposed" } else { "" }, suffix::<T>());
        let compiled = functions::<T>().map(|(name, function, expected)| {
            let program = move |x: Expr2<T>| function(if turned { x.t() } else { x }).into_dyn();
            (name, self.device.jit(program).with_target(self.target()), expected)
        });
        // Some drivers build several programs at once. An error comes again below.
        compiled.par_iter().for_each(|(_, program, _)| drop(program.call(&x)));
        for (name, program, expected) in compiled {
            let work = (view.len(), view.len());
            self.add(name, &shape, work, || program.call(&x), |at| expected(view, at[0], at[1]));
        }
        Ok(())
    }

    fn product<T: Precise + From<f32>>(&mut self, [batch, m, k, n]: [usize; 4], turned: [bool; 2]) -> Result {
        let batched = |rows, cols| IxDyn(&[batch, rows, cols][usize::from(batch == 1)..]);
        let ((left, a), (right, b)) =
            (self.input(batched(m, k), turned[0], 0)?, self.input(batched(k, n), turned[1], 1)?);
        let turn = move |x: ExprD<T>, side: usize| if turned[side] { x.t() } else { x };
        let program = self.device.jit(move |a: ExprD<T>, b: ExprD<T>| turn(a, 0).matmul(turn(b, 1)));
        let program = program.with_target(self.target());

        let (left, right) = (left.to_shape((batch, m, k))?, right.to_shape((batch, k, n))?);
        let expected = |at: &[usize]| {
            let (matrix, i, j) = if let [matrix, i, j] = *at { (matrix, i, j) } else { (0, at[0], at[1]) };
            (0..k).map(|l| f64::from(left[[matrix, i, l]]) * f64::from(right[[matrix, l, j]])).sum()
        };
        let marks = turned.map(|turned| if turned { " transposed" } else { "" });
        let count = if batch > 1 { format!("{batch} of ") } else { String::new() };
        let shape = format!("{count}{m}×{k}{} by {k}×{n}{}{}", marks[0], marks[1], suffix::<T>());
        self.add(
            "matmul",
            &shape,
            (left.len() + right.len(), 2 * batch * m * k * n),
            || program.call((&a, &b)),
            expected,
        );
        Ok(())
    }

    /// Times and checks a call that reads so many elements and does so many operations.
    fn add<T: Precise>(
        &mut self,
        function: &'static str,
        shape: &str,
        (read, operations): (usize, usize),
        call: impl Fn() -> arraze::Result<DeviceArray<T, IxDyn>>,
        expected: impl Fn(&[usize]) -> f64 + Sync,
    ) {
        let mut harness = Harness::new(&self.device, None, Mode::Time(BUDGET_MS));
        match harness.measure(call).and_then(|result| check(&result, expected)) {
            Ok(written) => {
                let work = Work { bytes: ((read + written) * size_of::<T>()) as f64, operations: operations as f64 };
                let (bytes_ms, operations_ms) = self.peaks.floors_ms(work, size_of::<T>() == 8);
                let (ms, launches) = (harness.figures.ms.unwrap_or_default(), harness.figures.launches);
                let floor_ms = bytes_ms.max(operations_ms) + self.peaks.launches_ms(launches);
                eprintln!("{function} {shape}: {ms:.3} ms in {launches} launches, floor {floor_ms:.3}");
                match self.points.iter_mut().find(|known| known.function == function && known.shape == shape) {
                    Some(known) => known.ms = known.ms.min(ms),
                    None => self.points.push(Point { function, shape: shape.into(), launches, ms, floor_ms }),
                }
            }
            Err(error) => self.failures.push(format!("{function} {shape}: {error}")),
        }
    }
}

fn suffix<T>() -> &'static str {
    if size_of::<T>() == 8 { " f64" } else { "" }
}

/// Compares a few elements of a result with their references, and gives its length.
fn check<T: Precise>(result: &DeviceArray<T, IxDyn>, expected: impl Fn(&[usize]) -> f64 + Sync) -> Result<usize> {
    let (shape, mut rng) = (result.dim()?, fastrand::Rng::with_seed(1));
    let len = shape.size();
    let places: Vec<usize> = (2..SAMPLED).map(|_| rng.usize(..len)).chain([0, len - 1]).collect();
    let pick = result.device().jit(|x: ExprD<T>, places: Expr1<u32>| x.flatten().at(places));
    let found = pick.call((result, Array1::from_iter(places.iter().map(|&place| place as u32))))?.to_ndarray()?;

    let index = |place: usize| -> Vec<usize> {
        (0..shape.ndim())
            .map(|axis| place / shape.slice()[axis + 1..].iter().product::<usize>() % shape[axis])
            .collect()
    };
    let expected: Vec<f64> = places.par_iter().map(|&place| expected(&index(place))).collect();
    let limit = 2e-5 * expected.iter().fold(0.0, |scale: f64, value| scale.max(value.abs()));
    if found.iter().zip(&expected).all(|(&found, expected)| (found.into() - expected).abs() <= limit) {
        return Ok(len);
    }
    Err(format!("wrong result: the elements {places:?} are {:?}, not {expected:?}", found.to_vec()).into())
}

fn tabulate(points: &[Point], report: &mut Report) {
    let distinct = |key: fn(&Point) -> &str, points: &[&Point]| {
        let is_first = |(at, point): &(usize, &&Point)| points[..*at].iter().all(|before| key(before) != key(point));
        points.iter().enumerate().filter(is_first).map(|(_, point)| key(point).to_owned()).collect::<Vec<_>>()
    };
    let (products, others): (Vec<&Point>, Vec<&Point>) = points.iter().partition(|point| point.function == "matmul");
    let functions = distinct(|point| point.function, &others);
    let row = |shape: String| {
        let point = |function: &String| others.iter().find(|point| point.shape == shape && point.function == function);
        let costs: Vec<_> = functions.iter().map(|function| times(point(function).map(|point| point.cost()))).collect();
        [vec![shape], costs].concat()
    };
    report.say("Each time over its floor, which is that of its bytes or its arithmetic at the peak, and its launches:");
    report.table(
        &[&["shape".into()], &functions[..]].concat(),
        distinct(|point| &point.shape, &others).into_iter().map(row),
    );
    let row = |point: &Point| {
        let Point { shape, launches, ms, floor_ms, .. } = point;
        vec![shape.clone(), launches.to_string(), figure(*ms), figure(*floor_ms), times(point.cost())]
    };
    report.table(&["matmul", "launches", "ms", "floor", "over its floor"], products.into_iter().map(row));

    let summary = |function: String| {
        let mut own: Vec<_> = points.iter().filter(|point| point.function == function).collect();
        own.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
        let (best, worst) = (own[0].cost(), own[own.len() - 1]);
        vec![function, times(best), times(worst.cost()), worst.shape.clone(), times(worst.cost() / best)]
    };
    let all = distinct(|point| point.function, &Vec::from_iter(points));
    report.table(&["function", "best", "worst", "at", "worst / best"], all.into_iter().map(summary));
}
