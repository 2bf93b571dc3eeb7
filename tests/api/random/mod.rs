//! Seeded random programs over every primitive, type and transform. docs/testing.md describes the method.
//!
//! `ARRAZE_TEST_SEED` and `ARRAZE_TEST_PROGRAMS` name the first seed and the number of programs, as `./dev fuzz` does.
//! A seed always gives one program, level and schedule in a test, so runs over different ranges add up.

#[macro_use]
mod array;
#[macro_use]
mod macros;
mod generator;
mod operands;
mod oracle;
mod program;
mod rounding;
mod shrink;
mod steps;
mod way;

use std::{env, ops::Range};

use arraze::prelude::*;
use arraze_compiler::target::Processor::{self, Cpu, Gpu};
use fastrand::Rng;

use self::{
    generator::{
        Mix::{self, Arithmetic, Broad},
        generate,
    },
    oracle::Oracle,
    program::Program,
    shrink::shrink,
    way::Way,
};
use crate::{agreement::LEVELS, oclgrind, support::device};

/// A run stops after so many failures.
const MAX_FAILURES: usize = 8;

struct Campaign {
    mix: Mix,
    /// How many programs it takes unless the environment says.
    programs: u64,
    /// How many share a build.
    batch: u64,
    steps: usize,
    /// The bounds on the elements of an array, which the programs take in turn.
    sizes: &'static [usize],
}

impl Campaign {
    fn seeds(&self) -> Range<u64> {
        let number =
            |name| env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is no number")));
        let first = number("ARRAZE_TEST_SEED").unwrap_or(0);
        first..first + number("ARRAZE_TEST_PROGRAMS").unwrap_or(self.programs)
    }

    fn program(&self, seed: u64) -> Program {
        generate(seed, self.mix, self.steps, self.sizes[seed as usize % self.sizes.len()])
    }

    /// Runs each batch in the way that its number gives, and shows a short form of each program that fails.
    fn run(&self, way_of: &dyn Fn(u64) -> Way) {
        let (seeds, mut failures) = (self.seeds(), 0);
        for batch in seeds.start / self.batch..seeds.end.div_ceil(self.batch) {
            let own = (batch * self.batch).max(seeds.start)..((batch + 1) * self.batch).min(seeds.end);
            // If a driver crashes, the last of these says where.
            eprintln!("seeds {own:?}");
            let (programs, way) = (Vec::from_iter(own.map(|seed| self.program(seed))), way_of(batch));
            for report in reports(&programs, &way) {
                eprintln!("FAILED on {way}\n{report}\n");
                failures += 1;
            }
            assert!(failures < MAX_FAILURES, "{failures} programs failed by the seed {}", programs[0].seed);
        }
        assert_eq!(failures, 0, "programs failed");
        eprintln!("agreed: {} programs, seeds {seeds:?}", seeds.end - seeds.start);
    }
}

fn reports(programs: &[Program], way: &Way) -> Vec<String> {
    let (suspects, together): (Vec<_>, Vec<_>) = match way.failures(programs) {
        Ok(failures) => {
            programs.iter().zip(failures).filter_map(|(program, failure)| Some((program, failure?))).unzip()
        }
        Err(failure) => (programs.iter().collect(), vec![failure]),
    };
    let report = |program: &Program| {
        let (program, failure) = shrink(program.clone(), way.failure(program)?, way);
        let kernels = env::var_os("ARRAZE_TEST_EXPLAIN").and_then(|_| way.explain(&program).ok()).unwrap_or_default();
        Some(format!("ARRAZE_TEST_SEED={}: {failure}\n{program}\n{kernels}", program.seed))
    };
    let alone: Vec<_> = suspects.into_iter().filter_map(report).collect();
    if alone.is_empty() {
        together.iter().map(|failure| format!("only as a batch: {failure}")).collect()
    } else {
        alone
    }
}

/// The schedules that a device can run.
fn processors(device: &Device) -> &'static [Processor] {
    if device.kind() == DeviceKind::Gpu { &[Gpu] } else { &[Cpu, Gpu] }
}

const INTERPRETED: Campaign = Campaign { mix: Broad, programs: 150, batch: 1, steps: 8, sizes: &[6, 24, 60] };

#[test]
fn rewriting_keeps_their_meaning() {
    INTERPRETED.run(&|batch| Way::seeded(&Device::host(), &[Cpu], batch));
}

/// Groups of two to four interpreters, with uneven and empty shares.
#[test]
fn splitting_keeps_their_meaning() {
    let group = |batch| {
        let mut random = Rng::with_seed(batch);
        let mut weights = Vec::from_iter((0..random.usize(1..4)).map(|_| f64::from(random.u8(..4))));
        weights.insert(random.usize(..=weights.len()), 1.0);
        let group = Device::group(weights.iter().map(|_| Device::host()))?.with_weights(&weights)?;
        group.with_least_split_bytes([0, 0, 64][random.usize(..3)])
    };
    INTERPRETED.run(&|batch| Way::seeded(&group(batch).unwrap(), &[Cpu], batch));
}

/// This builds nothing, so it reaches many more schedules than a driver has time for.
#[test]
fn they_compile_for_any_machine() {
    let campaign = Campaign { mix: Broad, programs: 60, batch: 1, steps: 8, sizes: &[24, 300, 5000, 40_000] };
    let offline = Device::offline(Target::gpu());
    campaign.run(&|batch| Way { runs: false, ..Way::seeded(&offline, &[Cpu, Gpu], batch) });
}

const COMPILED: Campaign =
    Campaign { mix: Broad, programs: 30, batch: 5, steps: 5, sizes: &[24, 300, 60, 5000, 300, 24, 20_000] };

#[test]
fn their_kernels_agree_with_the_interpreter() {
    COMPILED.run(&|batch| Way::seeded(&device(), processors(&device()), batch));
}

/// PoCL 7 crashes in this batch if a gather takes its positions from their register two at a time.
#[test]
fn a_gather_of_doubles_stays_in_bounds() {
    assert_batch_agrees(28_165);
}

/// If it may add barriers to their loops, PoCL 7 doubles a segment sum of the first batch, and never builds the second.
#[test]
fn kernels_of_many_loops_and_branches_build_and_run_once() {
    [27_640, 25_255].into_iter().for_each(assert_batch_agrees);
}

fn assert_batch_agrees(first_seed: u64) {
    let (seeds, device) = (first_seed..first_seed + COMPILED.batch, device());
    let way = Way::seeded(&device, processors(&device), first_seed / COMPILED.batch);
    assert_eq!(reports(&Vec::from_iter(seeds.map(|seed| COMPILED.program(seed))), &way), [""; 0]);
}

/// The batches take the levels in turn, so that even a short run holds some to the last bit.
#[test]
fn their_arithmetic_agrees_with_the_interpreter() {
    let campaign = Campaign { mix: Arithmetic, programs: 120, batch: 30, steps: 9, sizes: &[9, 24] };
    campaign.run(&|batch| Way {
        level: LEVELS[batch as usize % LEVELS.len()],
        ..Way::seeded(&device(), processors(&device()), batch)
    });
}

#[test]
fn their_kernels_are_clean_on_oclgrind() {
    let campaign = Campaign { mix: Broad, programs: 20, batch: 5, steps: 5, sizes: &[24, 300, 60, 1200] };
    let findings = oclgrind::findings(|backend| {
        campaign.run(&|batch| Way::seeded(&backend.device, &[Gpu], batch));
        Ok(())
    });
    let log = findings.unwrap_or_default();
    assert!(log.lines().all(|line| line.starts_with("seeds ") || line.starts_with("agreed: ")), "{log:.3000}");
}

#[test]
fn the_bounds_leave_little_room() {
    let sharpness = |seed| Oracle::new(&INTERPRETED.program(seed), false).unwrap().sharpness();
    let mean = Array1::from_iter((0..30).filter_map(sharpness)).mean().unwrap();
    assert!(mean > 0.85, "a small error would be found in only {mean} of the elements");
}
