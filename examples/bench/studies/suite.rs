//! Checks and times each workload, then times the same programs in its peers.

use std::collections::{BTreeSet, HashMap};

use example_support::Result;

use super::Setting;
use crate::{
    chart::Series,
    driver::{Driver, Peaks},
    harness::{Figures, Mode},
    peers::{Peer, Reply, Worker},
    report::{Report, figure, times},
    suite::Workload,
};

/// The groups of peers, of which the fastest at a workload counts.
const RIVALS: [(&str, &[Peer]); 3] = [
    ("Python", &[Peer::Jax, Peer::Torch, Peer::Numpy]),
    ("C", &[Peer::Gcc, Peer::GccFast]),
    ("ndarray", &[Peer::Ndarray]),
];

struct Row {
    workload: &'static Workload,
    figures: Figures,
    peers: HashMap<Peer, Reply>,
}

impl Row {
    fn speed_up(&self, rivals: &[Peer]) -> Option<f64> {
        Some(rivals.iter().filter_map(|peer| self.peers.get(peer)?.ms).reduce(f64::min)? / self.figures.ms?)
    }

    /// The share of the bandwidth or of the arithmetic peak, whichever is greater.
    fn share(&self, peaks: Option<Peaks>) -> Option<String> {
        let (bytes, operations) = peaks?.floors_ms(self.figures.work?, false);
        let limit = if bytes < operations { "peak" } else { "copy" };
        Some(format!("{:.0}% of {limit}", 100.0 * bytes.max(operations) / self.figures.ms?))
    }
}

pub fn run(setting: &Setting, mode: Mode, report: &mut Report) -> Result {
    let is_timed = matches!(mode, Mode::Time(_));
    let (peers, rounds) = if is_timed { (&setting.peers[..], setting.rounds) } else { (&[][..], 1) };
    let (mut rows, mut peaks, mut versions) = (Vec::<Row>::new(), None, BTreeSet::new());
    for _ in 0..rounds {
        let device = setting.open()?;
        // The interpreter, for one, has no peaks.
        if let Some(Ok(driver)) = is_timed.then(|| Driver::open(&device)) {
            peaks = peaks.into_iter().chain([driver.peaks()?]).reduce(Peaks::best);
        }
        for &workload in &setting.workloads {
            let known = rows.iter_mut().find(|row| row.workload.name == workload.name);
            match (setting.run(&device, workload, workload.size(setting.size), mode), known) {
                (Ok(figures), None) => rows.push(Row { workload, figures, peers: HashMap::new() }),
                (Ok(figures), Some(row)) if figures.ms < row.figures.ms => row.figures = figures,
                (Ok(_), Some(_)) => {}
                (Err(error), _) => report.failures.push(error.to_string()),
            }
        }
        // The last handle: dropping it frees the device's memory for the peers.
        drop(device);
        if !peers.is_empty() {
            versions = time_peers(setting, &mut rows, report);
        }
    }

    peaks.inspect(|peaks| report.say(peaks));
    if !peers.is_empty() {
        let least = if rounds > 1 { format!(", each the least of {rounds} rounds") } else { String::new() };
        report.say(format!("The peers are {}. Times are in ms{least}.", Vec::from_iter(versions).join(", ")));
        compare_peers(peers, &rows, report);
    }
    tabulate(peers, &rows, peaks, report);
    Ok(())
}

/// Every worker prepares a workload, and when all are idle again each is timed in turn. It gives the peers' versions.
fn time_peers(setting: &Setting, rows: &mut [Row], report: &mut Report) -> BTreeSet<String> {
    let start = |peer: Peer| Worker::start(peer.command(&setting.python, setting.on_gpu)?);
    let seats = (0..setting.jobs.min(rows.len())).flat_map(|seat| setting.peers.iter().map(move |&peer| (seat, peer)));
    let starting: Vec<_> = seats.map(|(seat, peer)| (seat, peer, start(peer))).collect();
    let (mut workers, mut versions, mut failures) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (seat, peer, worker) in starting {
        match worker.and_then(|mut worker| Ok((worker.reply()?, worker))) {
            Ok((reply, worker)) => {
                versions.insert(reply.version);
                workers.push((seat, peer, worker));
            }
            Err(error) => drop(failures.insert(format!("{}: {error}", peer.name()))),
        }
    }
    report.failures.extend(failures);

    for batch in rows.chunks_mut(setting.jobs) {
        let mut busy: Vec<_> = workers.iter_mut().filter(|(seat, ..)| *seat < batch.len()).collect();
        busy.iter_mut().for_each(|(seat, _, worker)| worker.prepare(batch[*seat].workload, setting.size));
        let prepared: Vec<_> = busy.iter_mut().map(|(.., worker)| worker.reply()).collect();
        for ((seat, peer, worker), prepared) in busy.into_iter().zip(prepared) {
            let row = &mut batch[*seat];
            match prepared.and_then(|reply| if reply.unsupported { Ok(reply) } else { worker.time() }) {
                Ok(reply) => {
                    reply.ms.inspect(|ms| eprintln!("{} in {}: {ms:.3} ms", row.workload.name, peer.name()));
                    if row.peers.get(peer).is_none_or(|earlier| reply.ms < earlier.ms) {
                        row.peers.insert(*peer, reply);
                    }
                }
                Err(error) => report.failures.push(format!("{} in {}: {error}", row.workload.name, peer.name())),
            }
        }
    }
    // Ending takes some of them seconds.
    std::thread::scope(|scope| workers.into_iter().for_each(|worker| drop(scope.spawn(|| drop(worker)))));
    versions
}

/// Checks the results of Python's peers against those of the first. ndarray's have met arraze's references.
fn compare_peers(peers: &[Peer], rows: &[Row], report: &mut Report) {
    for row in rows {
        let replies = peers.iter().filter_map(|peer| Some((peer.name(), row.peers.get(peer)?)));
        let mut sampled = replies.filter(|(_, reply)| !reply.samples.is_empty());
        let Some((first, expected)) = sampled.next() else { continue };
        for (other, _) in sampled.filter(|(_, reply)| !reply.agrees_with(expected)) {
            report.failures.push(format!("{}: the results of {first} and {other} differ", row.workload.name));
        }
    }
}

fn tabulate(peers: &[Peer], rows: &[Row], peaks: Option<Peaks>, report: &mut Report) {
    let present = |group: &[Peer]| -> Vec<Peer> { peers.iter().copied().filter(|peer| group.contains(peer)).collect() };
    let rivals = RIVALS.map(|(name, group)| (name, present(group)));
    let rivals: Vec<_> = rivals.into_iter().filter(|(_, group)| !group.is_empty()).collect();

    let mut header = ["workload", "kernels", "launches", "error", "arraze", "share"].map(String::from).to_vec();
    header.extend(peers.iter().map(|peer| peer.name().into()));
    header.extend(rivals.iter().map(|(name, _)| format!("over {name}")));
    let cells = |row: &Row| {
        let Figures { ms, kernels, launches, error, .. } = row.figures;
        let mut cells = vec![row.workload.name.into(), kernels.to_string(), launches.to_string()];
        cells.extend([format!("{error:.0e}"), figure(ms), row.share(peaks).unwrap_or("-".into())]);
        cells.extend(peers.iter().map(|peer| figure(row.peers.get(peer).and_then(|reply| reply.ms))));
        cells.extend(rivals.iter().map(|(_, group)| times(row.speed_up(group))));
        cells
    };
    let (suite, extras): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.workload.is_in_suite());
    if !suite.is_empty() {
        report.table(&header, suite.iter().copied().map(cells));
    }

    let mut summaries = Vec::new();
    for (_, group) in &rivals {
        let bar = |row: &&Row| Some((row.workload.name.to_owned(), row.speed_up(group)?));
        let bars: Vec<_> = suite.iter().filter_map(bar).collect();
        let Some((worst, least)) = bars.iter().min_by(|a, b| a.1.total_cmp(&b.1)) else { continue };
        let mean = bars.iter().map(|(_, ratio)| ratio.powf(1.0 / bars.len() as f64)).product::<f64>();
        let names = group.iter().map(|peer| peer.name()).collect::<Vec<_>>().join(" and ");
        let name = if group.len() > 1 { format!("the better of {names}") } else { names };
        summaries.push(vec![name.clone(), bars.len().to_string(), times(mean), format!("{worst} {}", times(*least))]);
        report.chart.push(Series { name: format!("speed-up over {name}: geometric mean {}", times(mean)), bars });
    }
    if !summaries.is_empty() {
        report.table(&["speed-up over", "workloads", "geometric mean", "worst"], summaries);
    }
    if !extras.is_empty() {
        report.say("Outside the means:");
        report.table(&header, extras.into_iter().map(cells));
    }
}
