//! What ranks compute together is what one device computes.

#[path = "../../../../examples/cavity/flow.rs"]
#[allow(dead_code, clippy::duplicate_mod, reason = "the examples' own tests use the rest")]
mod flow;
#[path = "../../../../examples/classify/model.rs"]
#[allow(dead_code, clippy::duplicate_mod, reason = "the examples' own tests use the rest")]
mod model;
#[path = "../../../../examples/classify/split.rs"]
#[allow(clippy::duplicate_mod, reason = "the examples' own tests have it too")]
mod split;

use std::fs;

use arraze::{io, prelude::*};
use example_support::Table;

use super::{
    super::{FOLDER, check_medley, damage, given_folder, shards_in},
    Job, MPICH, OPEN_MPI,
};
use crate::support::{assert_close, is_close, noise, on_host};

const ON_THE_CPU: &[(&str, &str)] = &[("ARRAZE_DEVICE", "mpi:cpu")];

fn heat(u: Expr2<f32>, steps: usize) -> Expr2<f32> {
    iterate(steps, u, |u| {
        u.stencil(Boundary::Constant(0.0), |w| {
            0.2 * (w.at([0, 0]) + w.at([-1, 0]) + w.at([1, 0]) + w.at([0, -1]) + w.at([0, 1]))
        })
    })
}

#[test]
fn both_libraries_agree_with_one_device_even_with_fewer_rows_than_ranks() {
    for launcher in [OPEN_MPI, MPICH] {
        Job { launcher, ..Job::of(3) }.succeeds(|device| {
            assert_eq!((device.kind(), device.ranks()), (DeviceKind::Cluster, 3));
            [2, 100].into_iter().try_for_each(|rows| check_medley(&device, &device.upload(noise((rows, 5)))?).map(drop))
        });
    }
}

#[test]
fn a_rank_holds_its_own_rows_and_a_step_of_heat_sends_only_its_halo() {
    Job::of(3).succeeds(|device| {
        let (grid, steps) = (noise((300, 16)), 10);
        let start = device.upload(&grid)?;
        assert_eq!(device.stats().live_bytes, 100 * 16 * 4);
        device.reset_stats();
        let end = device.jit(heat).call((&start, steps))?;
        let neighbours = if device.rank() == 1 { 2 } else { 1 };
        assert_eq!(device.stats().exchanged_bytes, (steps * neighbours * 16 * 4) as u64);
        assert_eq!(end.to_ndarray()?, on_host(heat, (&grid, steps)));
        Ok(())
    });
}

#[test]
fn classify_and_cavity_agree_with_one_device() {
    Job { variables: ON_THE_CPU, ..Job::of(2) }.succeeds(|cluster| {
        let devices = [cluster, Device::open("cpu")?];
        let mut rows = noise((150, 4)).mapv(f64::from);
        rows.rows_mut().into_iter().for_each(|mut row| row[3] = (1.5 * (row[0] + row[1])).floor());
        let data = split::Split::new(&Table::new("noise", Vec::new(), rows).unwrap(), 5).unwrap();
        let schedule = model::Schedule { steps: 50, ..model::Schedule::DEFAULT };
        let train = |device| model::train::<f64>(device, &data, &[], &schedule, &mut |_| ()).unwrap();
        let [found, expected] = devices.each_ref().map(train);
        assert!(found.right == expected.right && is_close(found.loss, expected.loss, 1e-12));

        let [found, expected] = devices.each_ref().map(|on| flow::solve(on, 17, 10.0, 1000, &mut |_| ()).unwrap());
        assert_eq!(found.steps, expected.steps);
        assert_close(&found.stream, &expected.stream, 1e-12, "the stream function");
        assert!(devices[0].stats().exchanged_bytes > 0);
        Ok(())
    });
}

#[test]
fn ranks_on_two_hosts_talk_over_tcp() {
    let launcher = &[concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/two-hosts"), "--bind-to", "none"];
    Job { launcher, ..Job::of(2) }.succeeds(|device| {
        assert_eq!(fs::read_to_string("/proc/sys/kernel/hostname")?.trim(), ["first", "second"][device.rank()]);
        check_medley(&device, &device.upload(noise((100, 5)))?)?;
        let grid = noise((64, 1024));
        assert_eq!(device.jit(heat).call((&grid, 2))?.to_ndarray()?, on_host(heat, (&grid, 2)));

        let interfaces = fs::read_to_string("/proc/self/net/dev")?;
        let received = interfaces.split_once("cable:").and_then(|(_, counts)| counts.split_whitespace().next());
        assert!(received.unwrap().parse::<usize>().unwrap() > 32 * 1024 * 4, "the other's rows came by the cable");
        Ok(())
    });
}

#[test]
fn a_checkpoint_outlives_the_number_of_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let variables = &[(FOLDER, folder.path().to_str().unwrap())];
    for ranks in [3, 2] {
        Job { variables, ..Job::of(ranks) }.succeeds(|device| {
            let (folder, grid) = (given_folder(), noise((12, 4)));
            let x = if device.ranks() == 3 { device.upload(&grid)? } else { io::open_shards(&device, &folder)? };
            io::save_shards(&folder, &x)?;
            assert_eq!((shards_in(&folder).len(), device.stats().exchanged_bytes), (device.ranks(), 0));
            assert_eq!(device.stats().peak_bytes as usize, 12 * 4 * 4 / device.ranks());
            assert_eq!(x.to_ndarray()?, grid);
            if device.ranks() == 2 {
                // One rank reads that shard, and both hear of it.
                let shard = &shards_in(&folder)[0];
                (device.rank() == 0).then(|| damage(shard));
                let error = io::open_shards::<f32, Ix2>(&device, &folder).unwrap_err().to_string();
                assert!(error.contains(&format!("{}: it is damaged", shard.display())), "{error}");
            }
            Ok(())
        });
    }
    drop(folder);
}
