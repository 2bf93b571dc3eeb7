//! What `explain` tells, with and without a device.

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{assert_snapshot, device};

fn loss(x: Expr1<f32>) -> Expr1<f32> {
    (1.0 + x).ln()
}

#[test]
fn it_shows_the_graphs_the_rules_and_the_kernels_on_any_device() -> Result<()> {
    for device in [Device::offline(Target::cpu()), Device::offline(Target::gpu()), Device::host(), device()] {
        let explanation = device.jit(loss).explain(&Array1::zeros(1000))?;
        let ([kernel], [rule]) = (explanation.kernels(), &explanation.rules()[..]) else { panic!("{explanation}") };
        assert!(kernel.source().contains(kernel.name()) && kernel.source().contains("(1.0 + x).ln()"));
        assert_eq!(explanation.peak_bytes(), 8000);
        let text = explanation.to_string();
        for part in ["= ln v", "= ln_1p v", &format!("{rule} at {}", file!()), &format!("{}(b", kernel.name())] {
            assert!(text.contains(part), "no `{part}` in:\n{text}");
        }
    }
    Ok(())
}

#[test]
fn it_follows_the_level_and_the_target() -> Result<()> {
    let x = Array1::zeros(1000);
    let explain = |f: Jit<fn(Expr1<f32>) -> Expr1<f32>>| f.explain(&x);
    let on = |target| Device::offline(target).jit(loss);
    assert!(explain(on(Target::cpu()).with_rewriting(Rewriting::Exact))?.rules().is_empty());
    let [cpu, gpu, retargeted] = [on(Target::cpu()), on(Target::gpu()), on(Target::cpu()).with_target(Target::gpu())];
    assert_eq!(explain(retargeted)?.to_string(), explain(gpu.clone())?.to_string());
    assert_ne!(explain(cpu)?.kernels()[0].source(), explain(gpu)?.kernels()[0].source());
    Ok(())
}

#[test]
fn it_needs_no_room_for_the_arrays() -> Result<()> {
    let explanation = Device::offline(Target::gpu()).jit(loss).explain(array![0.0].broadcast(1 << 40).unwrap())?;
    assert!(explanation.peak_bytes() >= 4 << 40);
    Ok(())
}

#[test]
fn it_reports_mistakes_as_a_call_does() {
    let add = Device::offline(Target::cpu()).jit(|a: Expr1<f32>, b: Expr1<f32>| a + b);
    assert_eq!(add.explain((&Array1::zeros(3), &Array1::zeros(4))).unwrap_err().kind(), ErrorKind::Trace);
}

#[test]
fn it_draws_each_launch_as_a_cluster_between_its_arrays() -> Result<()> {
    let f = |x: Expr2<f32>, scale: Expr0<f32>| (scale * x).softmax(Axis(1)).sort(Axis(1));
    let explanation = Device::offline(Target::gpu()).jit(f).explain((&Array2::zeros((1000, 100)), 2.0))?;
    let drawing = explanation.to_graphviz();
    let clusters: Vec<_> = drawing.split("subgraph cluster_").skip(1).collect();
    let ([fused, sort], [_, _]) = (&clusters[..], explanation.kernels()) else { panic!("{drawing}") };
    assert!(["\"mul\"", "\"reduce Max\"", "\"exp\"", "\"reduce Sum\""].iter().all(|label| fused.contains(label)));
    assert!(sort.contains(explanation.kernels()[1].name()) && !sort.contains("\"exp\""));
    assert_snapshot("drawing", drawing);
    Ok(())
}

#[test]
fn the_exported_kernels_are_a_program_that_a_driver_builds() -> Result<()> {
    let f = device().jit(|x: Expr1<i32>| (x / 3).cumsum(Axis(0)));
    let explanation = f.explain(&Array1::zeros(100))?;
    let program = explanation.to_opencl();
    assert!(explanation.kernels().iter().all(|kernel| program.matches(&format!(" {}(", kernel.name())).count() == 1));

    let source = program + "kernel void probe(global int *x) { *x = 7; }";
    // SAFETY: one work-item writes the one element.
    let probe = unsafe { Kernel::new("probe", &source) };
    assert_eq!(device().jit(move || probe.launch(1, (), scalar(0))).call(())?.to_scalar()?, 7);
    Ok(())
}

#[test]
fn the_readme_shows_the_loop_of_its_program() -> Result<()> {
    let softplus = |x: Expr1<f32>| (1.0 + x.exp()).ln();
    let f = Device::offline(Target::cpu()).jit(move |x: Expr1<f32>| (softplus(x), grad(x, |x| softplus(x).sum())));
    let explanation = f.explain(Array1::zeros(1 << 20))?;
    let [kernel] = explanation.kernels() else { panic!("{explanation}") };
    let shown = include_str!("../../README.md").lines().skip_while(|&line| line != "```c").skip(1);
    let shown: String = shown.take_while(|&line| line != "```").flat_map(|line| ["    ", line, "\n"]).collect();
    assert!(!shown.is_empty() && kernel.source().contains(&shown), "copy the loop to README.md:\n{}", kernel.source());
    Ok(())
}
