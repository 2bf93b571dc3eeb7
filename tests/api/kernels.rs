//! What the compiler makes of typical programs: how many kernels, how much memory, and their text. No driver is needed.

use arraze::{Explanation, Result, Signature, Traceable, prelude::*};

use crate::{benchmark::workloads, support::assert_snapshot};

/// How a function compiles for a CPU and for a GPU.
fn plans<S: Signature>(
    f: impl Traceable<S> + Send + Sync + Clone + 'static,
    args: impl Arg<S::Params> + Copy,
) -> Result<[(&'static str, Explanation); 2]> {
    let explain = |target| Device::offline(target).jit(f.clone()).explain(args);
    Ok([("cpu", explain(Target::cpu())?), ("gpu", explain(Target::gpu())?)])
}

/// The kernels' names, without their numbers.
fn families(plan: &Explanation) -> Vec<&str> {
    plan.kernels().iter().filter_map(|kernel| Some(kernel.name().rsplit_once('_')?.0)).collect()
}

/// The text of every kernel, without the prelude and the quoted lines, which move when a file is edited.
fn text(plan: &Explanation) -> String {
    let definition = |source: &str| source[source.find("\nKERNEL(").expect("it defines a kernel")..].to_owned();
    plan.kernels().iter().map(|kernel| definition(kernel.source())).collect()
}

/// Asserts the kinds of kernel on both targets, and compares their text with its snapshots.
#[track_caller]
fn assert_kernels(name: &str, plans: [(&str, Explanation); 2], expected: &[&str]) {
    for (target, plan) in plans {
        assert_eq!(families(&plan), expected, "{name} on a {target}");
        assert_snapshot(&format!("kernel_{name}_{target}"), text(&plan));
    }
}

/// How many launches are given the function's parameter of this number.
fn reads_of(plan: &Explanation, parameter: usize) -> usize {
    let shown = plan.to_string();
    let steps = shown.lines().skip_while(|line| !line.starts_with("== Plan"));
    let declaration = steps.clone().find(|line| line.ends_with(&format!(" = parameter {parameter}")));
    let buffer = declaration.and_then(|line| line.split(':').next()).expect("the parameter has a buffer");
    let launches = steps.filter(|step| step.ends_with("work-items"));
    launches.filter(|launch| launch.split(['(', ',', ' ', ')']).any(|argument| argument == buffer)).count()
}

fn vector(len: usize) -> Array1<f32> {
    Array1::zeros(len)
}

fn matrix(rows: usize, columns: usize) -> Array2<f32> {
    Array2::zeros((rows, columns))
}

#[test]
fn a_formula_is_one_map_whatever_it_returns() -> Result<()> {
    let x = vector(1 << 20);
    assert_kernels("map", plans(workloads::axpby, (&x, &x))?, &["map"]);
    for (_, plan) in plans(workloads::black_scholes, (&x, &x, &x))? {
        assert_eq!(families(&plan), ["map"]);
        assert_eq!(plan.peak_bytes(), 5 * (4 << 20));
    }
    Ok(())
}

#[test]
fn views_fold_into_indices() -> Result<()> {
    let views = |x: Expr1<f32>| {
        let wrapped = x.pad([[1, 0]], Boundary::Wrap).slice(s![..-1]);
        concatenate(Axis(0), [x.slice(s![..;-2]), x - wrapped])
    };
    assert_kernels("views", plans(views, &vector(1000))?, &["map"]);
    Ok(())
}

#[test]
fn a_long_sum_is_partial_sums_and_their_total() -> Result<()> {
    let (long, short) = (vector(1 << 24), vector(1000));
    assert_kernels("full_reduction", plans(workloads::dot, (&long, &long))?, &["partial", "reduce"]);
    plans(workloads::dot, (&short, &short))?.iter().for_each(|(_, plan)| assert_eq!(families(plan), ["reduce"]));
    Ok(())
}

#[test]
fn rows_and_columns_reduce() -> Result<()> {
    let x = matrix(1 << 16, 100);
    assert_kernels("row_reduction", plans(|x: Expr2<f32>| x.argmax_axis(Axis(1)), &x)?, &["reduce"]);
    assert_kernels("column_reduction", plans(|x: Expr2<f32>| x.mean_axis(Axis(0)), &x)?, &["partial", "reduce"]);
    Ok(())
}

#[test]
fn reductions_of_one_array_share_a_pass() -> Result<()> {
    for (target, plan) in plans(|x: Expr1<f32>| (x.min(), x.max(), x.mean(), 2.0 * x), &vector(1 << 22))? {
        assert_eq!(reads_of(&plan, 0), 1, "on a {target}");
    }
    Ok(())
}

#[test]
fn dependent_reductions_of_a_row_are_one_kernel() -> Result<()> {
    assert_kernels("softmax", plans(workloads::softmax, &matrix(4096, 100))?, &["rows"]);
    for columns in [5, 2048, 4096, 100_000] {
        for (target, plan) in plans(workloads::softmax, &matrix(256, columns))? {
            assert_eq!(plan.kernels().len(), 1, "{columns} columns on a {target}");
        }
    }
    Ok(())
}

#[test]
fn a_cheap_array_is_recomputed_rather_than_stored() -> Result<()> {
    let x = matrix(1 << 16, 128);
    for (target, plan) in plans(workloads::standardize, &x)? {
        assert!(plan.peak_bytes() < 21 * 4 * x.len() as u64 / 10, "on a {target}: {} bytes", plan.peak_bytes());
    }
    Ok(())
}

#[test]
fn a_transpose_is_tiled() -> Result<()> {
    let x = matrix(1024, 1024);
    assert_kernels("transpose", plans(workloads::transpose_add, (&x, &x))?, &["transpose"]);
    Ok(())
}

#[test]
fn a_product_is_tiled_with_what_feeds_and_follows_it() -> Result<()> {
    let layer = |x: Expr2<f32>, w: Expr2<f32>| x.dot(0.5 * w).maximum(0.0);
    assert_kernels("product", plans(layer, (&matrix(512, 200), &matrix(200, 512)))?, &["product"]);
    Ok(())
}

#[test]
fn a_cpu_tiles_thin_products_and_transposes() -> Result<()> {
    let cpu = Device::offline(Target::cpu());
    let product = cpu.jit(|a: Expr2<f32>, b: Expr2<f32>| a.dot(b));
    for [rows, depth, columns] in [[10, 900, 800], [4000, 700, 5], [2000, 6, 2000]] {
        assert_eq!(families(&product.explain((matrix(rows, depth), matrix(depth, columns)))?), ["product"]);
    }
    let least = cpu.jit(|a: Expr2<f32>, b: Expr2<f32>| a.dot(b).min_axis(Axis(1)));
    assert_eq!(families(&least.explain((matrix(4000, 16), matrix(16, 64)))?), ["reduce"], "it is reduced on the spot");
    assert_eq!(families(&cpu.jit(|x: Expr2<f32>| -x.t()).explain(matrix(9000, 6))?), ["transpose"]);
    Ok(())
}

#[test]
fn a_cpu_gathers_no_vector_in_an_inner_loop_of_small_matrices() -> Result<()> {
    let (cpu, blocks) = (Device::offline(Target::cpu()), Array3::<f32>::zeros((30_000, 6, 6)));
    let squares = cpu.jit(|x: Expr3<f32>| x.matmul(x)).explain(&blocks)?;
    assert!(!text(&squares).contains("strided"), "{squares}");

    let nearest = cpu.jit(|x: Expr2<f32>, centres: Expr2<f32>| x.dot(centres.t()).argmax_axis(Axis(1)));
    let kernel = text(&nearest.explain((matrix(20_000, 16), matrix(32, 16)))?);
    let (_, inside) = kernel.split_once("for (").expect("it loops over the rows");
    assert!(!inside.contains("load_strided_float8(&in1"), "{kernel}");
    Ok(())
}

#[test]
fn all_pairs_are_never_stored() -> Result<()> {
    assert_kernels("all_pairs", plans(workloads::nbody, (&matrix(4096, 3), &vector(4096)))?, &["reduce"]);
    for bodies in [100, 1000, 4096, 32768] {
        for (target, plan) in plans(workloads::nbody, (&matrix(bodies, 3), &vector(bodies)))? {
            assert!(plan.peak_bytes() < (bodies * bodies) as u64, "{bodies} bodies on a {target}");
        }
    }
    let nearest = |points: Expr2<f32>, centres: Expr2<f32>| {
        let offset = points.insert_axis(Axis(1)) - centres;
        (offset * offset).sum_axis(Axis(2)).argmin_axis(Axis(1))
    };
    for (_, plan) in plans(nearest, (&matrix(1 << 16, 16), &matrix(64, 16)))? {
        assert_eq!(families(&plan), ["reduce"]);
    }
    Ok(())
}

#[test]
fn gradients_read_their_matrices_once() -> Result<()> {
    let (x, row) = (matrix(1 << 16, 256), vector(256));
    let logistic = plans(workloads::logistic_grad, (&row, &x, &vector(1 << 16)))?;
    logistic.iter().for_each(|(target, plan)| assert_eq!(reads_of(plan, 1), 1, "on a {target}"));
    assert_kernels("rows_into_columns", logistic, &["partial", "reduce"]);

    let (x, row) = (matrix(4096, 2048), vector(2048));
    for (target, plan) in plans(workloads::layernorm_grad, (&x, &row, &row, &x))? {
        assert_eq!([reads_of(&plan, 0), reads_of(&plan, 3)], [1, 1], "on a {target}");
    }
    Ok(())
}

#[test]
fn kernels_stay_within_the_limit_on_arguments() -> Result<()> {
    let arrays: Vec<_> = (0..300).map(|_| vector(1 << 12)).collect();
    let shifted_sum =
        |xs: Vec<Expr1<f32>>| xs.iter().zip(0..).map(|(x, k)| x.slice(s![k..k + 100])).sum::<Expr1<f32>>();
    for (_, plan) in plans(shifted_sum, &arrays)? {
        for kernel in text(&plan).split("KERNEL(").skip(1) {
            let parameters = kernel.split('{').next().unwrap_or_default().matches(',').count() + 1;
            assert!(parameters <= 1024 / 8, "{parameters} parameters");
        }
    }
    Ok(())
}

#[test]
fn a_long_chain_is_few_kernels_in_few_buffers() -> Result<()> {
    let chain = |x: Expr1<i32>| (0..5000).fold(x, |x, _| x * x + 1);
    for (_, plan) in plans(chain, &Array1::zeros(1000))? {
        assert!(plan.kernels().len() <= 3, "{} kernels", plan.kernels().len());
        assert_eq!(plan.peak_bytes(), 3 * 4000);
    }
    Ok(())
}

#[test]
fn a_kernel_quotes_its_lines() -> Result<()> {
    for (_, plan) in plans(workloads::axpby, (&vector(9), &vector(9)))? {
        assert!(plan.kernels()[0].source().contains("  2.0 * a + 3.0 * b\nKERNEL("));
    }
    Ok(())
}
