//! Independent small kernels share a launch.

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{assert_close, assert_identical, fresh_device, noise, on_host, schedules_on};

fn launches<S: arraze::Signature>(
    f: impl arraze::Traceable<S> + Send + Sync + 'static,
    args: impl Arg<S::Params>,
) -> usize {
    let explanation = Device::offline(Target::gpu()).jit(f).explain(args).unwrap();
    explanation.to_string().matches(" work-items\n").count()
}

#[test]
fn kernels_of_different_kinds_share_a_launch_and_keep_their_bits() -> Result<()> {
    let rows = |x: Expr2<f32>| x / x.sum_axis(Axis(1)).insert_axis(Axis(1));
    let norm = |y: Expr1<f32>| (y * y).sum();
    let pick = |z: Expr1<f32>, at: Expr1<i32>| z.at(at).exp();
    let (x, y, z, at) = (noise((37, 50)), noise(3001), noise(1500), Array1::from_iter((0..1500).rev()));
    for backend in schedules_on(fresh_device()) {
        let all = backend.jit(move |x, y, z, at| (rows(x), norm(y), pick(z, at)));
        backend.device.reset_stats();
        let together = download(all.call((&x, &y, &z, &at))?).wait()?;
        // A CPU's driver is given no barrier in a branch.
        let is_simulated = backend.target != backend.device.target();
        assert_eq!(backend.device.stats().launches, if is_simulated { 3 } else { 1 }, "{backend}");
        assert_identical(&together.0, &backend.jit(rows).call(&x)?.to_ndarray()?, &backend);
        assert_identical(&together.1, &backend.jit(norm).call(&y)?.to_ndarray()?, &backend);
        assert_identical(&together.2, &backend.jit(pick).call((&z, &at))?.to_ndarray()?, &backend);
        assert_eq!(all.call((&x, &y, &z, &at + 1))?.2.wait().unwrap_err().kind(), ErrorKind::Fault, "{backend}");
    }
    Ok(())
}

#[test]
fn independent_chains_advance_side_by_side() -> Result<()> {
    let centre = |x: Expr2<f32>| x - x.mean_axis(Axis(0)) * x.sum_axis(Axis(1)).insert_axis(Axis(1));
    let each = move |arrays: [Expr2<f32>; 3]| arrays.map(centre);
    let arrays = [(300, 70), (290, 80), (280, 90)].map(noise);
    let alone = launches(centre, &arrays[0]);
    assert!(alone > 1);
    assert_eq!(launches(each, &arrays), alone);
    for backend in schedules_on(fresh_device()) {
        for (actual, expected) in download(backend.jit(each).call(&arrays)?).wait()?.iter().zip(on_host(each, &arrays))
        {
            assert_close(actual, &expected, 1e-5, &backend);
        }
    }
    Ok(())
}

#[test]
fn large_kernels_stay_apart_and_a_launch_takes_only_so_many() {
    let negate = |arrays: Vec<Expr1<f32>>| arrays.into_iter().map(|x| -x).collect::<Vec<_>>();
    let arrays = |count: usize, len: usize| (0..count).map(|more| Array1::zeros(len + more)).collect::<Vec<_>>();
    assert_eq!(launches(negate, &arrays(3, 1 << 20)), 3);
    assert_eq!(launches(negate, &arrays(100, 1000)), 13);
    let sums = |arrays: Vec<Expr1<f32>>| arrays.into_iter().map(|x| x.sum()).collect::<Vec<_>>();
    assert_eq!(launches(sums, &arrays(8, 1000)), 2);
}
