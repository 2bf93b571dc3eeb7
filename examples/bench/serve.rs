//! This program as a worker of peers.rs: for ndarray's times, and for arraze's first calls in a new process.

use std::{io, time::Instant};

use arraze::prelude::*;
use example_support::Result;

use crate::{
    harness::{BUDGET_MS, Harness, Mode, ms_since},
    peers::Reply,
    suite::{SUITE, Workload},
};

/// Answers requests until they end. `contestant` is `ndarray`, or the name of a device.
pub fn serve(contestant: &str) -> Result {
    let answer = |reply: Result<Reply>| -> Result {
        let reply = reply.unwrap_or_else(|error| Reply { error: Some(error.to_string()), ..Reply::default() });
        println!("{}", serde_json::to_string(&reply)?);
        Ok(())
    };
    let start = Instant::now();
    let device = (contestant != "ndarray").then(|| Device::open(contestant)).transpose()?;
    answer(Ok(Reply { version: "ndarray with rayon".into(), first_ms: ms_since(start), ..Reply::default() }))?;

    let mut prepared = None;
    for line in io::stdin().lines() {
        if let ["prepare", name, size @ ..] = &line?.split(' ').collect::<Vec<_>>()[..] {
            let size = size.iter().map(|extent| extent.parse()).collect::<Result<Vec<usize>, _>>()?;
            prepared = SUITE.iter().find(|workload| workload.name == *name).map(|workload| (workload, size));
            answer(Ok(Reply { unsupported: prepared.is_none(), ..Reply::default() }))?;
        } else {
            let (workload, size) = prepared.take().ok_or("nothing is prepared")?;
            answer(time(device.as_ref(), workload, &size))?;
        }
    }
    Ok(())
}

fn time(device: Option<&Device>, workload: &Workload, size: &[usize]) -> Result<Reply> {
    let ndarray = || Harness::for_ndarray(Mode::Time(BUDGET_MS));
    let mut harness = device.map_or_else(ndarray, |device| Harness::new(device, None, Mode::First));
    (workload.run)(&mut harness, size)?;
    let (figures, builds) = (harness.figures, harness.device.stats().builds);
    Ok(Reply { ms: figures.ms, first_ms: figures.first_ms, builds, ..Reply::default() })
}
