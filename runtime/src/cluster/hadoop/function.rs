//! A function on Hadoop: how many tasks it is cut into, and which of its stages become jobs.

use std::sync::{Arc, Mutex};

use arraze_compiler::{
    error::{ErrorKind, Result},
    graph::{ArrayType, Graph, Op, Scalar},
    split::{Blocks, Members, execute, split_at_filters},
    staged::{Layout, Spread, Staged, Task, Team, Transfer},
    target::Rewriting,
    tree::Leaf,
    with_dtype,
};
use rustc_hash::FxHashMap;

use super::{Driver, filed, job::Order};
use crate::{
    Device,
    array::{Contents, Stored},
    cluster::check_collected,
    compiled::Compiled,
    group::lend,
    io::shards::Mosaic,
    lock,
    sizing::Results,
};

impl Driver {
    /// How arguments are shared among tasks. The largest sets their number, and its files stay whole.
    pub fn layouts(&self, arguments: &[Leaf]) -> Vec<Layout> {
        let types: Vec<_> = arguments.iter().map(Leaf::ty).collect();
        let large = arguments.iter().zip(&types).filter(|(_, ty)| self.is_large(ty));
        let Some((largest, ty)) = large.max_by_key(|(_, ty)| ty.bytes()) else {
            return vec![Layout::First; types.len()];
        };
        let seams = match largest {
            Leaf::Device(array) => Stored::of(array.clone()).mosaic().and_then(Mosaic::seams),
            _ => None,
        };
        let team = self.team(seams.as_ref().map_or(self.tasks_for(ty), |(_, bounds)| bounds.len() - 1));
        let layout = |ty: &ArrayType| match &seams {
            Some((axis, bounds)) if self.is_large(ty) && ty.shape.get(*axis) == bounds.last() => {
                Layout::Split { axis: *axis, bounds: bounds.clone() }
            }
            _ => team.layout_for(ty),
        };
        types.iter().map(layout).collect()
    }

    /// The stages of a rewritten graph. It is split only if it takes, returns or counts through a large array.
    pub fn stages(&self, graph: &Graph, layouts: &[Layout]) -> Vec<Staged> {
        let given = layouts.iter().find_map(|layout| match layout {
            Layout::Split { bounds, .. } => Some(bounds.len() - 1),
            _ => None,
        });
        let counters = graph.nodes().filter(|(_, node)| matches!(node.op, Op::Iota(_))).map(|(id, _)| id);
        let made = counters.chain(graph.results().iter().copied()).map(|id| &graph[id].ty);
        let team = match given.or_else(|| made.filter(|ty| self.is_large(ty)).map(|ty| self.tasks_for(ty)).max()) {
            Some(tasks) => self.team(tasks),
            None => Team { least_bytes: usize::MAX, ..self.team(1) },
        };
        split_at_filters(graph, layouts, &team)
    }

    fn tasks_for(&self, ty: &ArrayType) -> usize {
        ty.bytes().div_ceil(self.shard_bytes).max(2)
    }

    fn team(&self, tasks: usize) -> Team {
        Team { weights: vec![1.0; tasks], least_bytes: self.least_split_bytes, replicates: false }
    }
}

/// The stages of a function, for one layout of its arguments.
pub struct Submitted {
    /// Its filters, and then the rest of it.
    parts: Vec<Staged>,
    level: Rewriting,
    /// The tasks that the driver has run itself, by the address of their graphs.
    compiled: Mutex<FxHashMap<usize, Arc<Compiled>>>,
}

impl Submitted {
    /// The stages of a graph that was rewritten at `level`.
    pub fn new(parts: Vec<Staged>, level: Rewriting) -> Submitted {
        Submitted { parts, level, compiled: Mutex::default() }
    }

    /// Runs it on `device`, and waits for its jobs. A fault, in an argument or of its own, spoils the results.
    pub fn run(&self, device: &Device, driver: &Driver, arguments: &[Leaf]) -> Result<Results> {
        self.parts.iter().try_for_each(|part| check_collected(part, &driver.local))?;
        let (rest, filters) = self.parts.split_last().expect("a function has a last part");
        let compute = || -> Result<_> {
            let mut arrays = arguments.iter().map(|leaf| mosaic_of(leaf, device)).collect::<Result<Vec<_>>>()?;
            for filter in filters {
                arrays.extend(Call { device, driver, function: self, filtered: &filter.results }.run(filter, &arrays)?);
            }
            Call { device, driver, function: self, filtered: &[] }.run(rest, &arrays)
        };
        match compute() {
            Ok(results) => Ok(results.into_iter().map(|array| filed(device, array)).collect()),
            Err(fault) if fault.kind() == ErrorKind::Fault => Ok(rest
                .results
                .iter()
                .map(|result| Stored::spoiled(device, result.ty.clone(), fault.clone()))
                .collect()),
            Err(error) => Err(error),
        }
    }
}

/// An argument as an array of `device`.
fn mosaic_of(leaf: &Leaf, device: &Device) -> Result<Mosaic> {
    let leaf = match leaf {
        Leaf::Number(value) => Leaf::Number(*value),
        Leaf::Borrowed(array) => lend(array.host_view()),
        Leaf::Owned(array) => lend(array.host_view()),
        Leaf::Device(array) => Leaf::Device(array.clone()),
    };
    match &Stored::upload(device, leaf)?.contents {
        Contents::Filed(array) => Ok(Mosaic::clone(array)),
        Contents::Spoiled(fault) => Err(fault.clone()),
        _ => unreachable!("Hadoop's arrays are filed or spoiled"),
    }
}

/// One call of a part of a function. The driver speaks for every member.
struct Call<'a> {
    device: &'a Device,
    driver: &'a Driver,
    function: &'a Submitted,
    /// The results, if they are a filter's.
    filtered: &'a [Spread],
}

impl Call<'_> {
    fn run(&self, staged: &Staged, arguments: &[Mosaic]) -> Result<Vec<Mosaic>> {
        let cut = |(array, Spread { layout, slots, .. }): (&Mosaic, &Spread)| {
            (0..slots.len()).map(|member| Some(array.cut(&layout.part_of(member)?))).collect()
        };
        let join = |(Spread { ty, layout, .. }, blocks): (&Spread, Blocks<Mosaic>)| {
            let axis = if let Layout::Split { axis, .. } = layout { *axis } else { 0 };
            Mosaic::join(ty, axis, blocks.into_iter().flatten())
        };
        let results = execute(staged, self, arguments.iter().zip(&staged.parameters).map(cut).collect())?;
        Ok(staged.results.iter().zip(results).map(join).collect())
    }

    fn order(&self, (task, inputs): (&Task, Vec<Mosaic>)) -> Order {
        let filter =
            self.filtered.split_first().filter(|(counts, _)| counts.slots[task.member] == Some(task.outputs[0]));
        Order { graph: Some(task.graph.clone()), inputs, filtered: filter.map_or(0, |(_, arrays)| arrays.len()) }
    }
}

impl Members for Call<'_> {
    type Block = Mosaic;

    fn is_here(&self, _: usize) -> bool {
        true
    }

    fn compute(&self, tasks: Vec<(&Task, Vec<Mosaic>)>) -> Result<Vec<Vec<Mosaic>>> {
        let Call { driver, function: Submitted { level, compiled, .. }, .. } = *self;
        if tasks.iter().any(|(task, _)| task.member > 0) {
            return driver.run(tasks.into_iter().map(|task| self.order(task)).collect(), *level);
        }
        let run_here = |(task, inputs): (&Task, Vec<Mosaic>)| {
            let local = &driver.local;
            let compile = || Arc::new(Compiled::new(local.clone(), local.target().into(), task.graph.clone(), *level));
            let function = lock(compiled).entry(Arc::as_ptr(&task.graph).addr()).or_insert_with(compile).clone();
            self.order((task, inputs)).carry_out(Some(&function))?.into_iter().map(|array| driver.keep(array)).collect()
        };
        tasks.into_iter().map(run_here).collect()
    }

    fn exchange(
        &self,
        transfers: Vec<(&Transfer, Option<Mosaic>)>,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Blocks<Mosaic>> {
        transfers.iter().for_each(|(transfer, _)| self.device.counters().exchanged_bytes.add(transfer.ty().bytes()));
        meanwhile()?;
        Ok(transfers.into_iter().map(|(transfer, source)| Some(source?.cut(&transfer.part))).collect())
    }

    /// A task that meets a fault has no results.
    fn check(&self, _: Vec<Mosaic>) -> Result<()> {
        Ok(())
    }

    fn decide(&self, number: Blocks<Mosaic>) -> Result<Scalar> {
        let number = number[0].as_ref().expect("the first member has what is not split").read()?;
        Ok(with_dtype!(number.dtype(), T => Scalar::new(number.as_slice::<T>()[0])))
    }
}
