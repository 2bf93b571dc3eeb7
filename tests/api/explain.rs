//! What `explain` tells, with and without a device.

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::device;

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
