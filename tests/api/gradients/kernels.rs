//! Gradients as compiled code: their values on devices, and what they store.

use arraze::{Result, prelude::*};

use super::{operations::OPERATIONS, sample};
use crate::support::{assert_close, schedules};

#[test]
fn the_derivatives_of_views_and_reductions_agree_with_the_interpreter() -> Result<()> {
    // Building all of them takes long, and the others are only pointwise work.
    let kinds = ["Edge", "Reflect", "with_slice", "* a.slice", "b.product()", "max_axis", "logsumexp_axis", "hypot"];
    let chosen = move || OPERATIONS.iter().filter(move |(name, _)| kinds.iter().any(|kind| name.contains(kind)));
    assert!(chosen().count() >= kinds.len());
    let all = move |a: Expr2<f64>, b: Expr2<f64>| -> Vec<[Expr2<f64>; 2]> {
        chosen().map(|(_, operation)| grad([a, b], |[a, b]| operation(a, b).powi(2).sum())).collect()
    };
    let arguments = (sample((3, 4), 0.1), sample((3, 4), 1.1));
    let expected = download(Device::host().jit(all).call(&arguments)?).wait()?;
    for backend in schedules() {
        let found = download(backend.jit(all).call(&arguments)?).wait()?;
        for ((name, _), (found, expected)) in chosen().zip(found.iter().zip(&expected)) {
            (0..2).for_each(|k| assert_close(&found[k], &expected[k], 1e-11, format_args!("{name} on {backend}")));
        }
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_network_agrees_with_the_interpreter() -> Result<()> {
    let gradient = |parameters: (Expr2<f32>, Expr1<f32>, Expr2<f32>), x: Expr2<f32>| {
        grad(parameters, |(first, gain, second)| {
            let hidden = vmap(x.dot(first), |row| (row - row.mean()) / (row.var(0) + 1e-5).sqrt() * gain);
            let logits = hidden.gt(0.0).select(hidden, hidden.exp_m1()).dot(second);
            (logits.exp().sum_axis(Axis(1)).ln() - logits.index_axis(Axis(1), 0)).sum()
        })
    };
    let mut random = fastrand::Rng::with_seed(1);
    let mut matrix = |rows, columns| Array2::from_shape_simple_fn((rows, columns), || random.f32() - 0.5);
    let arguments = ((matrix(37, 65), matrix(1, 65).remove_axis(Axis(0)), matrix(65, 10)), matrix(131, 37));
    let expected = download(Device::host().jit(gradient).call(&arguments)?).wait()?;
    for backend in schedules() {
        let found = download(backend.jit(gradient).call(&arguments)?).wait()?;
        assert_close(&found.0, &expected.0, 1e-4, &backend);
        assert_close(&found.1, &expected.1, 1e-4, &backend);
        assert_close(&found.2, &expected.2, 1e-4, &backend);
    }
    Ok(())
}

#[test]
fn zeros_and_untaken_branches_are_exact_on_devices() -> Result<()> {
    let gradients = |x: Expr1<f32>| {
        let polynomial = |x: Expr1<f32>| (4.0 * x.powi(0) + 3.0 * x.powi(1) + x.powi(2)).sum();
        [grad(x, |x| x.gt(0.0).select(x * x.ln(), 0.0).sum()), grad(x, Expr::product), grad(x, polynomial)]
    };
    for backend in schedules() {
        let [entropy, product, polynomial] = download(backend.jit(gradients).call(array![0.0, -1.0, 2.0])?).wait()?;
        assert_close(&entropy.slice(s![2..]), &array![1.6931472], 1e-6, &backend);
        assert_eq!(entropy.slice(s![..2]), array![0.0, 0.0], "{backend}");
        assert_eq!((product, polynomial), (array![-2.0, 0.0, 0.0], array![3.0, 1.0, 7.0]), "{backend}");
    }
    Ok(())
}

#[test]
fn checkpoints_lower_the_peak() -> Result<()> {
    let gradient = |w: Expr2<f32>, x: Expr2<f32>, checkpoints: bool| {
        grad(w, |w| {
            let block = |x: Expr2<f32>| (0..8).fold(x, |x, _| x.dot(w).tanh());
            (0..8).fold(x, |x, _| if checkpoints { checkpoint(x, block) } else { block(x) }).sum()
        })
    };
    let (w, x) = (Array2::zeros((256, 256)), Array2::zeros((4096, 256)));
    let f = Device::offline(Target::gpu()).jit(gradient);
    let (plain, checkpointed) = (f.explain((&w, &x, false))?.peak_bytes(), f.explain((&w, &x, true))?.peak_bytes());
    assert!(5 * checkpointed < 2 * plain, "{checkpointed} bytes against {plain}");
    Ok(())
}

#[test]
fn what_all_rows_share_is_not_computed_for_each() -> Result<()> {
    let f = Device::offline(Target::cpu()).jit(|a: Expr2<f32>, rows: Expr2<f32>| vmap(rows, |b| a.dot(a).solve(b)));
    let rows = Array2::zeros((4096, 32));
    let peak = f.explain((Array2::zeros((32, 32)), &rows))?.peak_bytes();
    assert!(peak < 8 * 4 * rows.len() as u64, "{peak} bytes");
    Ok(())
}

#[test]
fn rules_applied_before_differentiation_are_explained() -> Result<()> {
    let f = Device::offline(Target::cpu()).jit(|x: Expr1<f32>| grad(x, |x| (1.0 + x.exp()).ln().sum()));
    let explanation = f.explain(array![1.0])?;
    assert!(explanation.rules().iter().any(|rule| rule.contains("softplus")), "{explanation}");
    Ok(())
}
