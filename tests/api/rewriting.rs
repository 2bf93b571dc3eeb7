//! What rewriting makes of whole programs.

use arraze::{Explanation, Result, prelude::*};

use crate::support::{assert_close, assert_identical, assert_snapshot, backends};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

fn offline() -> Device {
    Device::offline(Target::cpu())
}

/// The part of an explanation under this heading.
fn section(explanation: &Explanation, heading: &str) -> String {
    let text = explanation.to_string();
    let section = text.split("== ").find(|section| section.starts_with(heading)).expect("the section exists");
    section.split_once('\n').expect("a heading is a line").1.trim().to_owned()
}

/// Snapshots the rewritten graph, having checked that these rules shaped it.
#[track_caller]
fn assert_rewritten(name: &str, explanation: &Explanation, rules: &[&str]) -> String {
    assert!(rules.iter().all(|rule| explanation.rules().contains(rule)), "{rules:?} in {:?}", explanation.rules());
    let graph = section(explanation, "As rewritten");
    assert_snapshot(&format!("rewritten_{name}"), &graph);
    graph
}

fn logistic_loss<D: Rank>(p: Expr<f32, D>, y: Expr<f32, D>) -> Expr0<f32> {
    -(y * p.ln() + (1.0 - y) * (1.0 - p).ln()).mean()
}

fn sigmoid(z: Expr1<f32>) -> Expr1<f32> {
    1.0 / (1.0 + (-z).exp())
}

fn softmax(x: Expr2<f32>) -> Expr2<f32> {
    x.exp() / x.exp().sum_axis(Axis(1)).insert_axis(Axis(1))
}

#[test]
fn the_logistic_loss_and_its_gradient_hold_no_exponential() -> Result<()> {
    let f = offline().jit(|z: Expr1<f32>, y: Expr1<f32>| value_and_grad(z, |z| logistic_loss(sigmoid(z), y)));
    let explanation = f.explain((&Array1::zeros(100), &Array1::zeros(100)))?;
    let graph = assert_rewritten("logistic_loss", &explanation, &["sigmoid", "one-minus-sigmoid", "log-sigmoid"]);
    assert!(!graph.contains("= exp") && !graph.contains("= ln"), "{graph}");
    Ok(())
}

#[test]
fn a_naive_log_softmax_is_shifted_once() -> Result<()> {
    let explanation = offline().jit(|x: Expr2<f32>| softmax(x).ln()).explain(&Array2::zeros((50, 10)))?;
    let graph = assert_rewritten("log_softmax", &explanation, &["softmax", "log-softmax"]);
    assert_eq!((graph.matches("= max").count(), graph.matches("= exp").count()), (1, 1), "{graph}");
    Ok(())
}

#[test]
fn work_on_a_broadcast_is_done_on_the_small_array() -> Result<()> {
    let f = offline().jit(|x: Expr2<f32>, scale: Expr1<f32>| x * (1.0 / (scale.broadcast(x.raw_dim()) + 2.0).sqrt()));
    let explanation = f.explain((&Array2::zeros((50, 10)), &Array1::zeros(10)))?;
    let graph = assert_rewritten("broadcast", &explanation, &["broadcast-outward", "rsqrt"]);
    assert!(graph.contains("f32[10] = rsqrt"), "{graph}");
    Ok(())
}

#[test]
fn views_compose_and_a_chain_starts_from_its_vector() -> Result<()> {
    let f = offline().jit(|a: Expr2<f32>, b: Expr2<f32>, v: Expr1<f32>| {
        a.t().t().dot(b.t()).t().dot(v.slice(s![..;-1]).slice(s![..;-1]))
    });
    let explanation = f.explain((&Array2::zeros((30, 40)), &Array2::zeros((50, 40)), &Array1::zeros(30)))?;
    let graph = assert_rewritten("chain", &explanation, &["compose-views", "absorb-transpose", "chain-order"]);
    assert!(!["permute", "slice", "[30, 50]", "[50, 30]"].iter().any(|text| graph.contains(text)), "{graph}");
    Ok(())
}

#[test]
fn a_rule_is_explained_with_the_line_that_it_changed() -> Result<()> {
    let f = offline().jit(|x: Expr1<f32>| {
        let near_one = x + 1.0;
        near_one.ln()
    });
    let rules = section(&f.explain(&Array1::zeros(8))?, "Rules");
    assert!(rules.starts_with("ln-1p at tests/api/rewriting.rs:") && rules.ends_with(": near_one.ln()"), "{rules}");
    Ok(())
}

#[test]
fn a_distance_is_scaled_except_over_all_pairs() -> Result<()> {
    let length = |x: Expr2<f32>, y: Expr2<f32>| (x * x + y * y).sqrt();
    let pairs = |x: Expr1<f32>| x.insert_axis(Axis(0)) - x.insert_axis(Axis(1));
    let (matrix, vector) = (Array2::zeros((9, 9)), Array1::zeros(9));
    assert!(offline().jit(length).explain((&matrix, &matrix))?.rules().contains(&"hypot"));
    let distances = offline().jit(move |x: Expr1<f32>, y: Expr1<f32>| length(pairs(x), pairs(y)));
    assert!(!distances.explain((&vector, &vector))?.rules().contains(&"hypot"));
    Ok(())
}

#[test]
fn the_logistic_loss_is_stable_through_any_view() -> Result<()> {
    let views: [fn(Expr1<f32>) -> ExprD<f32>; 5] = [
        |x| x.into_dyn(),
        |x| x.reshape((3, 1)).into_dyn(),
        |x| x.broadcast((2, 3)).t().into_dyn(),
        |x| x.slice(s![..;-1]).into_dyn(),
        |x| x.broadcast((4, 3)).reshape((2, 6)).t().slice(s![.., 1]).into_dyn(),
    ];
    for backend in backends() {
        let f = backend.jit(move |z: Expr1<f32>, y: Expr1<f32>| {
            let loss = |view: fn(_) -> _| value_and_grad(z, |z| logistic_loss(view(sigmoid(z)), view(y)));
            (sigmoid(z), views.map(loss))
        });
        let (p, results) = download(&f.call((&array![-120.0, 90.0, 0.5], &array![1.0, 0.0, 1.0]))?).wait()?;
        assert_close(&p, &array![0.0, 1.0, 0.622_459_33], 1e-6, &backend);
        for (loss, gradient) in results {
            assert_close(&loss, &arr0(70.158_026), 1e-6, &backend);
            assert_close(&gradient, &array![-1.0 / 3.0, 1.0 / 3.0, -0.125_846_89], 1e-6, &backend);
        }
    }
    Ok(())
}

#[test]
fn the_cross_entropy_of_a_naive_softmax_is_stable_in_each_spelling() -> Result<()> {
    type Loss = fn(Expr2<f32>, Expr2<f32>) -> Expr0<f32>;
    let losses: [Loss; 4] = [
        |p, onehot| -(onehot * p.ln()).sum(),
        |p, onehot| -(p * onehot).sum_axis(Axis(1)).ln().sum(),
        |p, onehot| -p.at([arange(2), onehot.argmax_axis(Axis(1))]).ln().sum(),
        |p, _| -p.index_axis(Axis(1), 1).ln().sum(),
    ];
    let (logits, onehot) = (array![[300.0, -200.0, 0.0], [1e4, 1e4, -1e4]], array![[0.0, 1.0, 0.0], [0.0, 1.0, 0.0]]);
    for backend in backends() {
        let f = backend
            .jit(move |x: Expr2<f32>, y: Expr2<f32>| losses.map(|loss| value_and_grad(x, |x| loss(softmax(x), y))));
        for (loss, gradient) in download(&f.call((&logits, &onehot))?).wait()? {
            assert_close(&loss, &arr0(500.0 + std::f32::consts::LN_2), 1e-6, &backend);
            assert_close(&gradient, &array![[1.0, -1.0, 0.0], [0.5, -0.5, 0.0]], 1e-6, &backend);
        }
    }
    Ok(())
}

/// Asserts that infinities and NaNs are where they should be, and that the rest is close.
#[track_caller]
fn assert_like(actual: &Array1<f32>, expected: &[f32], context: impl std::fmt::Display) {
    let tamed = |x: &ArrayRef1<f32>| x.mapv(|x| if x.is_nan() { -12_345.0 } else { x });
    assert_close(&tamed(actual), &tamed(&aview1(expected)), 1e-6, context);
}

#[test]
fn stable_forms_work_wherever_the_naive_ones_did() -> Result<()> {
    let rows = array![[-INF, -INF, -INF], [-INF, 3.0, -INF], [INF, 1.0, 2.0], [NAN, 1.0, 2.0], [500.0, 500.0, 499.0]];
    let expected = [-INF, 3.0, INF, NAN, 500.862];
    for backend in backends() {
        let f = backend.jit(|x: Expr2<f32>| {
            let [a, b, c] = x.t().unstack();
            let shares = softmax(x).index_axis(Axis(1), 1);
            [
                x.exp().sum_axis(Axis(1)).ln(),
                (a.exp() + b.exp() + c.exp()).ln(),
                x.exp().mean_axis(Axis(1)).ln(),
                shares,
            ]
        });
        let [reduced, spelled, mean, shares] = download(&f.call(&rows)?).wait()?;
        assert_like(&reduced, &expected, &backend);
        assert_like(&spelled, &expected, &backend);
        assert_like(&mean, &expected.map(|x| x - 3.0_f32.ln()), &backend);
        assert_like(&shares, &[NAN, 1.0, 0.0, NAN, 0.422_318_8], &backend);
    }
    Ok(())
}

#[test]
fn zeros_infinities_and_nans_survive_the_default_level() -> Result<()> {
    let x = array![0.0, -0.0, INF, -INF, NAN];
    for backend in backends() {
        let f = backend.jit(|x: Expr1<f32>, y: Expr1<f32>| {
            let powers = [0.0, 1.0, 2.0, -1.0, 0.5, -0.5].map(|p| x.powf(p));
            (powers, 1.0 / (1.0 - x.exp()), (x * x + y * y).sqrt())
        });
        let (powers, pole, length) = download(&f.call((&x, &array![0.0, 3.0, NAN, 1.0, INF]))?).wait()?;
        for (power, p) in powers.iter().zip([0.0, 1.0, 2.0, -1.0, 0.5, -0.5]) {
            assert_identical(power, &x.mapv(|x| x.powf(std::hint::black_box(p))), format!("power {p}, {backend}"));
        }
        assert_identical(&pole, &array![INF, INF, -0.0, 1.0, NAN], &backend);
        assert_identical(&length, &array![0.0, 3.0, NAN, INF, NAN], &backend);
    }
    Ok(())
}
