//! How time and peak memory grow with the work, from a third of each workload's size to three times it.

use example_support::Result;

use super::Setting;
use crate::{
    harness::{Figures, Mode, Work},
    report::{Report, figure, times},
    suite::Workload,
};

const BUDGET_MS: f64 = 60.0;
/// The workloads over a square, of points or of pairs, whose area is their size. Of the others, the first extent is.
const SQUARES: [&str; 5] = ["transpose_add", "nbody", "matmul", "heat", "mandelbrot"];

pub fn run(setting: &Setting, report: &mut Report) -> Result {
    let (mut rows, mut worst) = (Vec::new(), [("", 0.0); 2]);
    for workload in &setting.workloads {
        // A device of its own has nothing else in its pool.
        let measure =
            |factor| setting.run(&setting.open()?, workload, &scaled(setting, workload, factor), Mode::Time(BUDGET_MS));
        let rounds = (0..setting.rounds).map(|_| Ok([measure(1.0 / 3.0)?, measure(3.0)?]));
        let ends = match rounds.collect::<Result<Vec<_>>>() {
            Ok(rounds) => [0, 1].map(|end| {
                let quicker = |best: Figures, next: Figures| if next.ms < best.ms { next } else { best };
                rounds.iter().map(|round| round[end]).fold(rounds[0][end], quicker)
            }),
            Err(error) => {
                report.failures.push(error.to_string());
                continue;
            }
        };
        let (Some(small), Some(large)) = (ends[0].work, ends[1].work) else { continue };
        let amount = |work: Work| if work.operations > 0.0 { work.operations } else { work.bytes };
        let work = amount(large) / amount(small);
        let (ms, megabytes) = (ends.map(|end| end.ms.unwrap_or_default()), ends.map(|end| end.peak_bytes as f64 / 1e6));

        let mut row = vec![workload.name.into(), times(work)];
        for ([small, large], worst) in [ms, megabytes].into_iter().zip(&mut worst) {
            let excess = large / small / work;
            row.extend([figure(small), figure(large), times(excess)]);
            if excess > worst.1 {
                *worst = (workload.name, excess);
            }
        }
        rows.push(row);
    }
    let header =
        ["workload", "work grows", "ms at ⅓", "ms at 3×", "time / work", "MB at ⅓", "MB at 3×", "memory / work"];
    report.table(&header, rows);
    let [time, memory] = worst.map(|(name, excess)| format!("{} (`{name}`)", times(excess)));
    report.say(format!("Against the work, time grows at most {time} and peak memory at most {memory}."));
    Ok(())
}

fn scaled(setting: &Setting, workload: &Workload, factor: f64) -> Vec<usize> {
    let mut size = workload.size(setting.size).to_vec();
    let (extents, factor) = if SQUARES.contains(&workload.name) { (size.len(), factor.sqrt()) } else { (1, factor) };
    size[..extents].iter_mut().for_each(|extent| *extent = (*extent as f64 * factor).round() as usize);
    size
}
