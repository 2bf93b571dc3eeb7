//! What a call costs besides its kernels: when it is warm, for a new shape, and first in a second process.

use std::{env, process::Command, time::Instant};

use arraze::{Explanation, prelude::*};
use example_support::Result;

use super::Setting;
use crate::{
    driver::Driver,
    harness::{median, ms_since},
    peers::{Peer, Reply, Worker},
    report::{Report, figure, times},
    workloads::{self, Network},
};

const TURNS: usize = 20;
/// The plain launches have a context of their own, and a GPU takes long to switch between two.
const CALLS_A_TURN: usize = 100;
const NEW_SHAPES: usize = 40;

pub fn run(setting: &Setting, report: &mut Report) -> Result {
    let device = setting.open()?;
    warm_calls(&device, report)?;
    new_shapes(&device, report)?;
    drop(device);
    second_process(setting, report)
}

type Batch = (OnDevice<Network>, DeviceArray<f32, Ix2>, DeviceArray<f32, Ix2>);

fn batch(device: &Device, [batch, inputs, hidden]: [usize; 3]) -> Result<Batch> {
    let (matrix, vector) = (|rows, cols| Array2::from_elem((rows, cols), 0.1_f32), Array1::<f32>::zeros);
    let net = Network { w1: matrix(inputs, hidden), b1: vector(hidden), w2: matrix(hidden, 10), b2: vector(10) };
    Ok((device.upload(net)?, device.upload(matrix(batch, inputs))?, device.upload(matrix(batch, 10))?))
}

/// Calls on arrays so small that their kernels take no time, by turns with as many launches in plain OpenCL.
fn warm_calls(device: &Device, report: &mut Report) -> Result {
    let driver = Driver::open(device)?;
    let (x, small) = (device.upload(Array1::<f32>::ones(256))?, batch(device, [5, 5, 5])?);
    let (axpby, dot, step) =
        (device.jit(workloads::axpby), device.jit(workloads::dot), device.jit(workloads::mlp_step));
    let row = |name: &str, explanation: Explanation, call: &dyn Fn() -> arraze::Result<()>| -> Result<Vec<String>> {
        device.reset_stats();
        call()?;
        device.wait()?;
        let (launches, mut columns) = (device.stats().launches, [const { Vec::new() }; 6]);
        if explanation.kernels().len() as u64 != launches {
            return Err(format!("`{name}` does not launch each of its kernels once").into());
        }
        let stand_ins = driver.stand_ins(explanation.kernels())?;
        let ours = || -> Result<[f64; 2]> {
            let start = Instant::now();
            call()?;
            let enqueued = ms_since(start);
            device.wait()?;
            Ok([enqueued, ms_since(start)])
        };
        let sides: [&dyn Fn() -> Result<[f64; 2]>; 3] =
            [&ours, &|| driver.launch_stand_ins(&stand_ins), &|| driver.small_launches(launches)];
        for _ in 0..TURNS {
            for (side, columns) in sides.iter().zip(columns.chunks_mut(2)) {
                for _ in 0..CALLS_A_TURN {
                    columns.iter_mut().zip(side()?).for_each(|(column, ms)| column.push(ms * 1e3));
                }
            }
        }
        let [call, waited, same, same_waited, bare, _] = columns.map(median);
        let figures = [call, same, call - same, bare, call - bare, waited, same_waited].map(|us| format!("{us:.1}"));
        Ok([name.into(), launches.to_string()].into_iter().chain(figures).collect())
    };
    let rows = [
        row("axpby", axpby.explain((&x, &x))?, &|| axpby.call((&x, &x)).map(drop))?,
        row("dot", dot.explain((&x, &x))?, &|| dot.call((&x, &x)).map(drop))?,
        row("mlp_step", step.explain(&small)?, &|| step.call(&small).map(drop))?,
    ];
    report.say("A warm call on tiny arrays, beside as many launches in plain OpenCL, in µs:");
    report.table(
        &["function", "launches", "call", "same", "over same", "bare", "over bare", "call and wait", "same and wait"],
        rows,
    );
    Ok(())
}

fn new_shapes(device: &Device, report: &mut Report) -> Result {
    let (softmax, step) = (device.jit(workloads::softmax), device.jit(workloads::mlp_step));
    let time = |call: &dyn Fn() -> arraze::Result<()>| -> Result<Option<f64>> {
        device.wait()?;
        let (builds, start) = (device.stats().builds, Instant::now());
        call()?;
        Ok(Some(ms_since(start)).filter(|_| device.stats().builds == builds))
    };
    let row = |name: &str, shape: &dyn Fn(usize) -> Result<Option<f64>>| -> Result<Vec<String>> {
        let all = (0..=NEW_SHAPES).map(shape).collect::<Result<Vec<_>>>()?;
        let ms: Vec<f64> = all.into_iter().skip(1).flatten().collect();
        if ms.is_empty() {
            return Err(format!("every new shape of `{name}` needed a build").into());
        }
        Ok(vec![name.into(), ms.len().to_string(), figure(median(ms))])
    };
    let rows = [
        row("softmax", &|more| {
            let x = device.upload(Array2::<f32>::ones((200 + more, 1025 + more)))?;
            time(&|| softmax.call(&x).map(drop))
        })?,
        row("mlp_step", &|more| {
            let inputs = batch(device, [60 + more, 784, 500])?;
            time(&|| step.call(&inputs).map(drop))
        })?,
    ];
    report.say(format!("The call for each of {NEW_SHAPES} new shapes, without its wait:"));
    report.table(&["function", "shapes that need no build", "median ms"], rows);
    Ok(())
}

/// Each process runs all the workloads. JAX comes as it is installed, with no cache.
fn second_process(setting: &Setting, report: &mut Report) -> Result {
    let workloads: Vec<_> = setting.workloads.iter().filter(|workload| workload.is_in_suite()).collect();
    let replies = |command: Command| -> Result<Vec<Reply>> {
        let mut worker = Worker::start(command)?;
        let mut replies = vec![worker.reply()?];
        for workload in &workloads {
            worker.prepare(workload, setting.size);
            replies.push(worker.reply().and_then(|_| worker.time())?);
        }
        Ok(replies)
    };
    let cache = tempfile::tempdir()?;
    let arraze = || {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--serve", &setting.device]).env("ARRAZE_CACHE_DIR", cache.path());
        replies(command)
    };
    let (first, second) = (arraze()?, arraze()?);
    let jax = || replies(Peer::Jax.command(&setting.python, setting.on_gpu)?);
    let jax = setting.peers.contains(&Peer::Jax).then(jax).transpose()?.unwrap_or_default();

    let names = ["(starting)"].into_iter().chain(workloads.iter().map(|workload| workload.name));
    let rows = names.enumerate().map(|(at, name)| {
        let (ours, theirs) = (second[at].first_ms, jax.get(at).map(|reply| reply.first_ms));
        let sooner = times(theirs.map(|theirs| theirs / ours));
        vec![
            name.into(),
            figure(first[at].first_ms),
            figure(ours),
            second[at].builds.to_string(),
            figure(theirs),
            sooner,
        ]
    });
    report
        .say("The time to each workload's first result in ms, in a process with an empty disk cache and in the next:");
    report.table(&["workload", "first process", "second process", "its builds", "jax", "sooner"], rows);
    Ok(())
}
