//! Whatever goes wrong on one rank, no other waits for ever.

use arraze::{ErrorKind, prelude::*};

use super::{Job, MPICH, OPEN_MPI};
use crate::support::{in_child_process, noise};

fn total(x: Expr1<f32>) -> Expr0<f32> {
    x.sum()
}

#[test]
fn a_panic_on_one_rank_ends_the_job() {
    for launcher in [OPEN_MPI, MPICH] {
        Job { launcher, ..Job::of(2) }.fails_saying(&["the second is unwell"], |device| {
            assert!(device.rank() == 0, "the second is unwell");
            device.jit(total).call(noise(10))?.wait()
        });
    }
}

#[test]
fn an_error_on_one_rank_ends_the_job_while_the_others_are_busy() {
    Job::of(2).fails_saying(&["cannot read absent.npy", "rank 1 of 2 ends the job"], |device| {
        while device.rank() == 0 {
            std::thread::park();
        }
        arraze::io::load_npy::<f32, Ix1>("absent.npy").map(drop)
    });
}

#[test]
fn a_rank_that_ends_early_is_a_disagreement() {
    Job::of(2).fails_saying(&["the ranks disagree", "rank 1: the end of the program"], |device| {
        let spread = device.upload(noise(10))?;
        if device.rank() == 0 { spread.to_ndarray().map(drop) } else { Ok(()) }
    });
}

#[test]
fn disagreements_and_faults_are_errors_on_every_rank_and_the_job_goes_on() {
    Job::of(2).succeeds(|device| {
        let rank = device.rank();
        let assert_disagreement = |outcome: arraze::Result<DeviceArray<f32, Ix0>>, detail: &str| {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains("the ranks disagree") && error.contains(detail), "{error}");
        };
        assert_disagreement(device.jit(total).call(noise(10 + rank)), "f32[11]");
        assert_disagreement(device.jit(move |x: Expr1<f32>| x.sum() + rank as f32).call(noise(10)), "rank 1: ");
        let weights = Array1::from_elem(10, rank as f32);
        assert_disagreement(device.jit(move |x| total(x * constant(&weights))).call(noise(10)), "rank 1: ");
        assert_disagreement(device.jit(|x, k: Expr0<f32>| total(x) * k).call((noise(10), rank as f32)), "rank 1: ");

        // Only the second rank's rows have the fault.
        let pick = device.jit(|x: Expr1<f32>, i: Expr1<i32>| x.at(i));
        let error = pick.call((noise(4), array![0, 1, 2, 4])).and_then(|picked| picked.wait()).unwrap_err();
        assert!(error.kind() == ErrorKind::Fault && error.to_string().contains("x.at(i)"), "{error}");
        // So has an array of the second rank's own device.
        let own = Device::host().jit(|x: Expr1<f32>, i: Expr1<i32>| x.at(i));
        let own = own.call((noise(4), array![0, 1, 2, 3 + rank as i32]))?;
        assert_eq!(device.jit(total).call(&own).and_then(|sum| sum.wait()).unwrap_err().kind(), ErrorKind::Fault);
        assert_eq!(device.jit(total).call(Array1::ones(10))?.to_scalar()?, 10.0);
        Ok(())
    });
}

#[test]
fn what_cannot_be_split_and_does_not_fit_one_rank_is_refused_on_all() {
    Job { variables: &[("ARRAZE_DEVICE", "mpi:cpu")], ..Job::of(2) }.succeeds(|device| {
        device.set_memory_budget([1 << 20, 1500][device.rank()])?;
        let error = device.jit(|x: Expr1<f32>| x.sort(Axis(0))).call(noise(500)).unwrap_err();
        assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains(".sort(Axis(0))"), "{error}");
        Ok(())
    });
}

#[test]
fn a_missing_mpirun_is_named() {
    let child = in_child_process(&[("PATH", "")], || {
        let error = Device::open("mpi").unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains("no `mpirun` on PATH"), "{error}");
        Ok(())
    });
    child.expect_success();
}

#[test]
fn a_missing_library_is_named() {
    let variables = &[("ARRAZE_MPI_LIBRARY", "libabsent.so")];
    Job { variables, ..Job::of(1) }.fails_saying(&["cannot load an MPI library", "libabsent.so"], |_| Ok(()));
}

#[test]
fn the_library_of_another_launcher_is_refused() {
    let variables = &[("ARRAZE_MPI_LIBRARY", "libmpich.so.12")];
    Job { variables, ..Job::of(2) }.fails_saying(&["started 2 ranks, but the MPI library finds 1"], |_| Ok(()));
}
