//! One function on each member of a group, and then on all of them together.

mod trial;

use std::{num::NonZeroU32, process::ExitCode};

use arraze::prelude::*;
use clap::Parser;
use example_support::{Result, exit};

use self::trial::Bodies;

/// Lists this machine's devices, and times the forces between all pairs of bodies on each member of a group and on the group.
#[derive(Parser)]
struct Options {
    /// A group, such as gpu:0,gpu:1 or cpu,gpu. A single CPU is split in two [default: $ARRAZE_DEVICE, or else all]
    #[arg(long)]
    device: Option<String>,
    /// How many bodies there are
    #[arg(long, default_value = "32768")]
    bodies: NonZeroU32,
    /// Share the work by the members' speed in a short trial, and not by their stated power
    #[arg(long)]
    measured: bool,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    for device in Device::all()? {
        println!("found    {device}, {} compute units", device.compute_units());
    }
    let group = open(options)?;
    let bodies = Bodies::scattered(options.bodies.get() as usize);

    let mut alone = Vec::new();
    for (member, share) in group.members().iter().zip(group.weights()) {
        let trial = bodies.time_on(member)?;
        println!("alone    {:.1?} on {member}, whose share is {:.1}%", trial.time, 100.0 * share);
        alone.push(trial);
    }
    let best = alone.iter().min_by_key(|trial| trial.time).ok_or("the group has no member")?;
    let together = bodies.time_on(&group)?;
    let speed_up = best.time.as_secs_f64() / together.time.as_secs_f64();
    println!("together {:.1?}, {speed_up:.2} times as fast as the best member", together.time);
    println!("exchange {} bytes a call", together.exchanged_bytes);

    let difference = together.difference_from(best);
    println!("results  differ by {difference:.1e} of the greatest force");
    if difference <= trial::TOLERANCE { Ok(()) } else { Err("the group disagrees with its member".into()) }
}

fn open(options: &Options) -> Result<Device> {
    let name = options.device.clone().or_else(|| std::env::var("ARRAZE_DEVICE").ok());
    let named = Device::open(name.as_deref().unwrap_or("all"))?;
    let group = match &named.members()[..] {
        [only] if only.kind() == DeviceKind::Cpu => Device::group(only.split(2)?)?,
        [only] => Device::group([only.clone()])?,
        _ => named,
    };
    // The bodies take few bytes but much work, so they are worth splitting at any size.
    let group = group.with_least_split_bytes(0)?;
    Ok(if options.measured { group.with_measured_weights()? } else { group })
}
