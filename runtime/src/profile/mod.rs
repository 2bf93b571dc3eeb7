//! Where a device's time goes.

mod trace;

use std::{
    cmp::Reverse,
    fmt,
    path::Path,
    time::{Duration, Instant},
};

use arraze_compiler::error::{ErrorKind, Report, Result};
use rustc_hash::FxHashMap;

use crate::{
    Device,
    engine::Engine,
    io::{failure, replace},
    opencl::{Operation, Queue, Subject, Timing},
};

/// The commands that a device ran during [`Device::profile`], timed by its own clock.
///
/// `Display` shows a table of its [entries](Profile::entries), in no fixed format.
#[derive(Clone)]
pub struct Profile {
    devices: Vec<Timeline>,
    entries: Vec<ProfileEntry>,
}

/// All the runs of one kernel, or all the commands of one other kind, in a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProfileEntry {
    /// The kernel's name in its [`Explanation`](crate::Explanation), or a kind in brackets: `(upload)`, `(download)`.
    pub name: String,
    /// The lines of the program that the kernel computes, each as `file:line` and, if the file is there, its text.
    pub lines: Vec<String>,
    /// How often it ran.
    pub runs: u64,
    /// The time of all its runs.
    pub time: Duration,
    /// The bytes of all its runs. A kernel counts each of its arrays once, and whole.
    pub bytes: u64,
}

impl ProfileEntry {
    /// Its bytes a second, or 0 if it was too quick for the device's clock.
    pub fn bandwidth(&self) -> f64 {
        bandwidth(self.bytes, self.time)
    }
}

fn bandwidth(bytes: u64, time: Duration) -> f64 {
    if time.is_zero() { 0.0 } else { bytes as f64 / time.as_secs_f64() }
}

/// The commands of one device, for each of [`Engine::QUEUES`].
#[derive(Clone)]
struct Timeline {
    device: String,
    queues: Vec<Vec<Span>>,
}

#[derive(Clone)]
struct Span {
    subject: Subject,
    /// From the start of the profile.
    start: Duration,
    time: Duration,
}

impl Device {
    /// Runs `work`, and times every kernel and copy that any thread gives this device meanwhile.
    ///
    /// It waits for the device before and after. A device has one profile at a time. That of a group covers its members
    /// in this process, and that of the interpreter is empty.
    ///
    /// ```
    /// use arraze::prelude::*;
    ///
    /// let device = Device::auto()?;
    /// let double = device.jit(|x: Expr1<f32>| 2.0 * x);
    /// let (result, profile) = device.profile(|| double.call(&array![1.0, 2.0])?.to_ndarray())?;
    /// assert_eq!(result?, array![2.0, 4.0]);
    /// println!("{profile}");
    /// # Ok::<(), arraze::Error>(())
    /// ```
    pub fn profile<R>(&self, work: impl FnOnce() -> R) -> Result<(R, Profile)> {
        self.wait()?;
        let members = self.parts().chain([self]).filter(|member| member.engine().is_some());
        let recordings = members.map(Recording::start).collect::<Result<Vec<_>>>()?;
        let (origin, result) = (Instant::now(), work());
        self.wait()?;
        let devices = recordings.into_iter().map(|recording| recording.finish(origin)).collect::<Result<_>>()?;
        Ok((result, Profile::new(devices)))
    }
}

/// The queues of a device that are taking times. Dropping it stops them.
struct Recording<'a> {
    device: &'a Device,
    queues: Vec<&'a Queue>,
}

impl<'a> Recording<'a> {
    fn start(device: &'a Device) -> Result<Recording<'a>> {
        let mut recording = Recording { device, queues: Vec::new() };
        for queue in device.engine().into_iter().flat_map(Engine::queues) {
            if !queue.start_recording()? {
                return Err(Report::new(ErrorKind::Device, format!("{device} is being profiled already")).into());
            }
            recording.queues.push(queue);
        }
        Ok(recording)
    }

    fn finish(mut self, origin: Instant) -> Result<Timeline> {
        let stopped: Vec<_> = self.queues.drain(..).map(Queue::stop_recording).collect();
        let queues = stopped.into_iter().collect::<Result<Vec<_>>>()?;
        // Each command was queued just after it was given, which places the device's clock on the host's.
        let lag = |timing: &Timing| {
            timing.given.duration_since(origin).as_nanos() as i128 - i128::from(timing.nanoseconds[0])
        };
        let offset = queues.iter().flatten().map(lag).max().unwrap_or(0);
        let span = |Timing { subject, nanoseconds: [_, start, end], .. }| Span {
            subject,
            start: Duration::from_nanos((i128::from(start) + offset).try_into().unwrap_or(0)),
            time: Duration::from_nanos(end.saturating_sub(start)),
        };
        let queues = queues.into_iter().map(|timings| timings.into_iter().map(span).collect());
        Ok(Timeline { device: self.device.to_string(), queues: queues.collect() })
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.queues.iter().for_each(|queue| drop(queue.stop_recording()));
    }
}

impl Span {
    fn name(&self) -> &str {
        match (&self.subject.label, self.subject.operation) {
            (Some(label), _) => &label.name,
            (_, Operation::Upload) => "(upload)",
            (_, Operation::Download) => "(download)",
            (_, Operation::Copy) => "(copy)",
            (_, Operation::Fill) => "(fill)",
            _ => "(other)",
        }
    }

    fn lines(&self) -> &[String] {
        self.subject.label.as_ref().map_or(&[], |label| &label.lines)
    }
}

impl Profile {
    fn new(devices: Vec<Timeline>) -> Profile {
        let (mut entries, mut positions) = (Vec::new(), FxHashMap::default());
        for span in devices.iter().flat_map(|device| &device.queues).flatten() {
            let position = *positions.entry((span.name(), span.lines())).or_insert_with(|| {
                let (name, lines) = (span.name().into(), span.lines().into());
                entries.push(ProfileEntry { name, lines, runs: 0, time: Duration::ZERO, bytes: 0 });
                entries.len() - 1
            });
            let entry = &mut entries[position];
            entry.runs += 1;
            entry.time += span.time;
            entry.bytes += span.subject.bytes as u64;
        }
        entries.sort_by_key(|entry| Reverse(entry.time));
        Profile { devices, entries }
    }

    /// An entry for each kernel and each kind of copy, the costliest first.
    pub fn entries(&self) -> &[ProfileEntry] {
        &self.entries
    }

    /// Writes every command as a trace in Chrome's JSON format, which Perfetto opens: a track for each queue.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        replace(path, |file| trace::write(file, &self.devices)).map_err(failure("write", path))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let total: Duration = self.entries.iter().map(|entry| entry.time).sum();
        write!(f, "{:>11} {:>5} {:>7} {:>11} {:>8}  command", "ms", "share", "runs", "MB", "GB/s")?;
        for entry @ ProfileEntry { name, lines, runs, time, bytes } in &self.entries {
            let (ms, share) = (time.as_secs_f64() * 1e3, 100 * time.as_nanos() / total.as_nanos().max(1));
            let (megabytes, rate) = (*bytes as f64 / 1e6, entry.bandwidth() / 1e9);
            write!(f, "\n{ms:11.3} {share:4}% {runs:7} {megabytes:11.3} {rate:8.1}  {name}")?;
            lines.iter().try_for_each(|line| write!(f, "\n    {line}"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Profile").field("entries", &self.entries).finish_non_exhaustive()
    }
}
