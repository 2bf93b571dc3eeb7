//! Times other schedules of a plan's kernels, and keeps the fastest of each.
//!
//! Every kernel takes the same [`Variant`] in one candidate, and is timed by itself there. So a plan costs a few builds,
//! however many kernels it has. All variants give the same bits, and so a wrong choice costs only time.

use std::{
    env,
    fmt::Write,
    sync::{Mutex, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use arraze_compiler::{
    error::Result,
    plan::{Action, Plan},
    schedule::Variant,
};

use super::{Engine, Executable, Input, Settings};
use crate::{Device, lock};

const VARIABLE: &str = "ARRAZE_TUNE";
/// The version of an entry on disk, which has a byte for each tunable launch: a position in [`Variant::ALL`].
const VERSION: u32 = 1;
/// The candidates take turns for so many rounds, unless those take longer than `PATIENCE`.
const ROUNDS: usize = 7;
const PATIENCE: Duration = Duration::from_secs(1);
/// A variant must take less than this share of the standard's time, or noise would choose.
const MARGIN: f64 = 0.95;

impl Device {
    /// Whether functions are tuned when they are compiled, from now on. `ARRAZE_TUNE=1` makes this the default.
    ///
    /// The first call with each shape then runs its kernels under several schedules, and keeps the fastest, also in the
    /// cache on disk. That takes a few seconds, and changes no bit of any result. The interpreter has nothing to tune.
    pub fn set_tuning(&self, on: bool) {
        self.parts().for_each(|member| member.set_tuning(on));
        self.engine().inspect(|engine| engine.tunes.store(on, Relaxed));
    }
}

/// Whether the environment asks for tuning.
pub fn is_requested() -> bool {
    env::var_os(VARIABLE).is_some_and(|value| !value.is_empty() && value != "0")
}

/// Compiles one function, with these variants of its tunable launches.
type Compile<'a> = &'a dyn Fn(&[Variant]) -> Result<Plan>;

impl Executable {
    /// The executable of a plan or, if the engine is told to tune, of the variants that are fastest on `inputs`.
    pub fn choose(
        engine: &Engine,
        standard: Plan,
        compile: Compile,
        settings: &Settings,
        inputs: &[Input],
    ) -> Result<Executable> {
        if standard.tunable == 0 || !engine.tunes.load(Relaxed) {
            return Executable::new(engine, standard, settings);
        }
        let (store, key) = (engine.programs.store(), key(engine, &standard, settings));
        let remembered = store.and_then(|store| decode(&store.get(&key)?));
        let variants = remembered.or_else(|| {
            let variants = race(engine, compile, standard.tunable, settings, inputs)?;
            store.inspect(|store| store.put(&key, &encode(&variants)));
            Some(variants)
        });
        Executable::new(engine, variants.map_or(Ok(standard), |variants| compile(&variants))?, settings)
    }

    /// The time of each tunable launch in one run.
    fn time(&self, engine: &Engine, inputs: &[Input]) -> Result<Vec<Duration>> {
        self.run(engine, &mut inputs.iter().map(Input::lend).collect::<Vec<_>>(), |_, _| {})?;
        Ok(self.stopwatch.iter().flat_map(Stopwatch::take).collect())
    }
}

/// The best variant of each launch, unless the standard ones fail to run: the call itself will say why.
fn race(
    engine: &Engine,
    compile: Compile,
    launches: usize,
    settings: &Settings,
    inputs: &[Input],
) -> Option<Vec<Variant>> {
    let enter = |variant: Variant| -> Result<_> {
        let mut candidate = Executable::new(engine, compile(&vec![variant; launches])?, settings)?;
        candidate.stopwatch = Some(Stopwatch(Mutex::new(vec![Duration::ZERO; launches])));
        // The first run may compile, and faults in its buffers' pages.
        let times = candidate.time(engine, inputs)?;
        Ok((variant, candidate, times))
    };
    // A driver may refuse another variant, as for the size of its groups.
    let mut field = vec![enter(Variant::Standard).ok()?];
    field.extend(Variant::ALL[1..].iter().flat_map(|&variant| enter(variant)));
    let start = Instant::now();
    for _ in (0..ROUNDS).take_while(|&round| round == 0 || start.elapsed() < PATIENCE) {
        for (_, candidate, least) in &mut field {
            let times = candidate.time(engine, inputs).ok()?;
            least.iter_mut().zip(times).for_each(|(least, time)| *least = time.min(*least));
        }
    }
    Some(
        (0..launches).map(|launch| winner(field.iter().map(|(variant, _, least)| (*variant, least[launch])))).collect(),
    )
}

fn winner(times: impl Iterator<Item = (Variant, Duration)>) -> Variant {
    let handicapped =
        |&(variant, time): &(Variant, Duration)| if variant == Variant::Standard { time.mul_f64(MARGIN) } else { time };
    times.min_by_key(handicapped).map_or(Variant::Standard, |(variant, _)| variant)
}

/// All that the times depend on, but for the data.
fn key(engine: &Engine, plan: &Plan, Settings { level, machine, .. }: &Settings) -> String {
    let (release, device) = (env!("CARGO_PKG_VERSION"), engine.adapter().identity());
    let mut key = format!("tuning {VERSION}\n{release}\n{device}\n{level:?} {machine:?}\n");
    key.extend(plan.program.kernels.iter().map(|kernel| kernel.code.as_str()));
    for action in plan.actions() {
        if let Action::Launch(launch) = action {
            let _ = writeln!(key, "{} {} {:?}", launch.kernel, launch.groups, launch.arguments);
        }
    }
    key
}

fn encode(variants: &[Variant]) -> Vec<u8> {
    variants.iter().map(|&variant| variant as u8).collect()
}

fn decode(bytes: &[u8]) -> Option<Vec<Variant>> {
    bytes.iter().map(|&byte| Variant::ALL.get(usize::from(byte)).copied()).collect()
}

/// The time that each tunable launch of a candidate has taken. A queue that takes times would bar a user's profile.
pub struct Stopwatch(Mutex<Vec<Duration>>);

impl Stopwatch {
    /// Has `launch` enqueue the launch of this number on an idle device, and waits for it.
    pub fn time(&self, engine: &Engine, number: usize, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        engine.uploads.finish().and(engine.work.finish())?;
        let start = Instant::now();
        launch().and_then(|()| engine.work.finish())?;
        lock(&self.0)[number] += start.elapsed();
        Ok(())
    }

    fn take(&self) -> Vec<Duration> {
        lock(&self.0).iter_mut().map(std::mem::take).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{Variant::*, *};

    #[test]
    fn an_entry_of_version_1_is_read() {
        let variants = [LargerGroups, Standard, FewerCopies, MoreCopies, SmallerGroups];
        assert_eq!((VERSION, encode(&variants)), (1, vec![4, 0, 1, 2, 3]));
        assert_eq!([decode(&[4, 0, 1, 2, 3]), decode(&[0, 5])], [Some(variants.into()), None]);
    }

    #[test]
    fn only_a_clear_gain_displaces_the_standard() {
        let among = |times: [u64; 5]| winner(Variant::ALL.into_iter().zip(times.map(Duration::from_micros)));
        assert_eq!(
            [[100, 97, 96, 120, 99], [100, 94, 90, 120, 99], [0; 5]].map(among),
            [Standard, MoreCopies, Standard]
        );
    }
}
