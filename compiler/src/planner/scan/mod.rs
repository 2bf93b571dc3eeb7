//! Scans, and reductions by the user's functions.
//!
//! The axis is cut into chunks. One launch writes each chunk's total, the totals are scanned in the same way, and a last
//! launch scans each chunk and joins what precedes it. So no work-group waits for another, operands stay in order, and
//! timing never changes the order of rounding. If the rows and columns fill the device by themselves, each task instead
//! walks all the [`chunks`] of its own, in one launch and one pass over memory.
//!
//! A chunk belongs to one work-item ([`runs`]). With few columns, it goes to a CPU's lanes ([`vectors`]) or a GPU's
//! group ([`tiles`]), so that neighbours are read together.

mod chunks;
mod runs;
mod tiles;
mod vectors;
mod writer;

use self::{chunks::MAX_WALKED, runs::Runs, tiles::Tiles, vectors::Vectors, writer::Writer};
use super::Planner;
use crate::{
    fuse::Routine,
    graph::{ArrayType, DType, Graph, Pointwise, Scanner, Site},
    kernel::Kernel,
    plan::BufferId,
    target::Machine,
};

/// The extents before a scanned axis, along it, and after it.
#[derive(Clone, Copy)]
struct Extents {
    rows: usize,
    len: usize,
    columns: usize,
}

/// One level of a scan.
struct Level<'a> {
    combine: &'a Graph,
    /// The function from one element of each source to the components, unless the sources are the components.
    elements: Option<&'a Graph>,
    sources: Vec<Source>,
    extents: Extents,
    /// Whether it, or a level above, must round as a walk would. A streamed plan has no walks, which it could not cut.
    imitates_walk: bool,
    site: Site,
}

#[derive(Clone, Copy)]
struct Source {
    buffer: BufferId,
    dtype: DType,
    /// Whether it is one number, which serves for every element.
    is_uniform: bool,
}

/// What one launch writes: for each component that is wanted, a buffer.
enum Task<'a> {
    /// The total of each chunk.
    Totals(&'a [Option<BufferId>]),
    /// Every prefix, given the scanned totals if several tasks share a row.
    Prefixes(&'a [Option<BufferId>], &'a [BufferId]),
}

/// Who scans a chunk.
trait Method {
    /// The length of every chunk but the last.
    fn chunk(&self) -> usize;

    /// Whether it is quickest for each task to take all the chunks of a row.
    fn can_walk(&self, extents: Extents, machine: &Machine) -> bool;

    fn write(&self, w: Writer) -> Kernel;
}

/// Plans a scanner.
pub fn plan(planner: &mut Planner, graph: &Graph, routine: &Routine, scanner: &Scanner) {
    let (node, Scanner { elements, combine, shape, axis, is_total }) = (&graph[routine.node], scanner);
    let source = |(&id, &buffer)| {
        let ty: &ArrayType = &graph[id].ty;
        Source { buffer, dtype: ty.dtype, is_uniform: ty.rank() == 0 }
    };
    let (rows, columns) = (shape[..*axis].iter().product(), shape[axis + 1..].iter().product());
    let level = Level {
        combine,
        elements: Some(elements).filter(|f| f.results() != f.parameters()).map(|f| &**f),
        sources: node.operands.iter().zip(&routine.operands).map(source).collect(),
        extents: Extents { rows, len: shape[*axis], columns },
        imitates_walk: false,
        site: node.site,
    };
    let outputs: Vec<_> = (0..combine.results().len()).map(|component| routine.output(component)).collect();
    level.plan(planner, &outputs, *is_total);
}

/// The running sums of each row of a `u32` matrix, in a new buffer.
pub fn running_counts(planner: &mut Planner, counts: BufferId, [rows, len]: [usize; 2], site: Site) -> BufferId {
    let mut combine = Graph::default();
    let terms = [(); 2].map(|()| combine.add_parameter(ArrayType::new(DType::U32, &[]), site));
    let sum = combine.at(site).apply(Pointwise::Add, &terms);
    combine.set_results(vec![sum]);

    let sums = planner.temporary(ArrayType::new(DType::U32, &[rows, len]));
    let sources = vec![Source { buffer: counts, dtype: DType::U32, is_uniform: false }];
    let level = Level {
        combine: &combine,
        elements: None,
        sources,
        extents: Extents { rows, len, columns: 1 },
        imitates_walk: false,
        site,
    };
    level.plan(planner, &[Some(sums)], false);
    sums
}

impl Level<'_> {
    /// The recursion is as deep as the logarithm of the length, to a base of at least 12.
    fn plan(mut self, planner: &mut Planner, outputs: &[Option<BufferId>], is_total: bool) {
        let method = &*self.method(planner.machine, is_total);
        let chunks = self.extents.len.div_ceil(method.chunk());
        let is_walked = !is_total && chunks <= MAX_WALKED && method.can_walk(self.extents, planner.machine);
        if chunks == 1 || is_walked && planner.streaming.is_none() {
            return self.launch(
                planner,
                method,
                if is_total { Task::Totals(outputs) } else { Task::Prefixes(outputs, &[]) },
            );
        }
        self.imitates_walk |= is_walked;
        let extents = Extents { len: chunks, ..self.extents };
        let temporaries = |planner: &mut Planner| -> Vec<_> {
            self.dtypes()
                .map(|dtype| planner.temporary(ArrayType::new(dtype, &[extents.rows, chunks, extents.columns])))
                .collect()
        };
        let all = |buffers: &[BufferId]| buffers.iter().copied().map(Some).collect::<Vec<_>>();

        let totals = temporaries(planner);
        self.launch(planner, method, Task::Totals(&all(&totals)));
        let sources =
            totals.into_iter().zip(self.dtypes()).map(|(buffer, dtype)| Source { buffer, dtype, is_uniform: false });
        let next = Level { elements: None, sources: sources.collect(), extents, ..self };
        if is_total {
            return next.plan(planner, outputs, true);
        }
        let carries = temporaries(planner);
        next.plan(planner, &all(&carries), false);
        self.launch(planner, method, Task::Prefixes(outputs, &carries));
    }

    fn dtypes(&self) -> impl Iterator<Item = DType> {
        self.combine.results().iter().map(|&id| self.combine[id].ty.dtype)
    }

    fn method(&self, machine: &Machine, is_total: bool) -> Box<dyn Method> {
        let (extents, bytes) = (self.extents, self.dtypes().map(DType::bytes).sum());
        match (Tiles::choose(extents, bytes, machine), Vectors::choose(extents, is_total, machine)) {
            (Some(tiles), _) if !self.imitates_walk => Box::new(tiles),
            (_, Some(vectors)) if !self.imitates_walk => Box::new(vectors),
            _ => Box::new(Runs::choose(extents, bytes, self.imitates_walk, machine)),
        }
    }

    fn launch(&self, planner: &mut Planner, method: &dyn Method, task: Task) {
        planner.launch(&method.write(Writer::new(self, &task)), &[self.site]);
    }
}
