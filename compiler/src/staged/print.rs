//! Staged functions as text: who sends how much to whom, and what each member then computes.

use std::{
    collections::BTreeMap,
    fmt::{self, Display, Formatter, Write},
};

use super::{Collected, Layout, Repeat, Spread, Stage, Staged, Step};
use crate::graph::Id;

impl Display for Staged {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.parameters
            .iter()
            .enumerate()
            .try_for_each(|(number, array)| writeln!(f, "parameter {number}: {array}"))?;
        write_steps(f, self)?;
        self.results.iter().enumerate().try_for_each(|(number, array)| writeln!(f, "result {number}: {array}"))?;
        self.collected.iter().try_for_each(|Collected { site, what, bytes }| {
            writeln!(f, "not split: {what} at {site}, for which {bytes} bytes are put together")
        })
    }
}

impl Display for Spread {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match &self.layout {
            Layout::First => write!(f, "{}, on member 0", self.ty),
            Layout::Everywhere => write!(f, "{}, on every member", self.ty),
            Layout::Split { axis, bounds } => write!(f, "{}, split along axis {axis} at {bounds:?}", self.ty),
        }
    }
}

fn write_steps(f: &mut dyn Write, function: &Staged) -> fmt::Result {
    for (number, (step, _)) in (1..).zip(&function.steps) {
        match step {
            Step::Stage(stage) => write_stage(f, number, stage)?,
            Step::Repeat(repeat) => {
                let Repeat { step, test, len, .. } = &**repeat;
                let limit = len.map_or(String::new(), |len| format!(", at most {len} times"));
                writeln!(f, "stage {number}: repeat{limit}{}", if test.is_some() { ", after a test" } else { "" })?;
                let mut inner = String::new();
                test.iter().chain([step]).try_for_each(|function| write_steps(&mut inner, function))?;
                inner.lines().try_for_each(|line| writeln!(f, "    {line}"))?;
            }
        }
    }
    Ok(())
}

fn write_stage(f: &mut dyn Write, number: usize, Stage { transfers, tasks, early }: &Stage) -> fmt::Result {
    writeln!(f, "stage {number}:")?;
    let mut sent = BTreeMap::<_, usize>::new();
    transfers
        .iter()
        .for_each(|transfer| *sent.entry((transfer.from, transfer.to)).or_default() += transfer.ty().bytes());
    sent.iter()
        .try_for_each(|((from, to), bytes)| writeln!(f, "    member {from} sends {bytes} bytes to member {to}"))?;
    for (position, task) in tasks.iter().enumerate() {
        let types = |ids: &[Id]| ids.iter().map(|&id| task.graph[id].ty.to_string()).collect::<Vec<_>>().join(", ");
        let (from, to) = (types(task.graph.parameters()), types(task.graph.results()));
        let when = if position < *early { ", meanwhile" } else { "" };
        writeln!(f, "    member {} computes ({to}) from ({from}){when}", task.member)?;
    }
    Ok(())
}
