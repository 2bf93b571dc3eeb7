//! Scans, and reductions by the user's functions.
//!
//! The axis is cut into chunks. One launch writes each chunk's total, the totals are scanned in the same way, and a last
//! launch scans each chunk and joins what precedes it. So no work-group waits for another, operands stay in order, and
//! the shape alone fixes the order of rounding. An axis that fits one chunk takes one launch.
//!
//! A chunk belongs to one work-item ([`runs`]). Along a row, it goes to a CPU's lanes ([`vectors`]) or a GPU's group
//! ([`tiles`]), so that neighbours are read together.

mod runs;
mod tiles;
mod vectors;
mod writer;

use super::Planner;
use crate::{
    fuse::Routine,
    graph::{ArrayType, DType, Graph, Pointwise, Scanner, Site},
    plan::BufferId,
    target::Machine,
};
use writer::Writer;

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
    /// Every prefix, given the scanned totals if there are several chunks.
    Prefixes(&'a [Option<BufferId>], &'a [BufferId]),
}

/// Who scans a chunk.
enum Method {
    Runs(runs::Runs),
    Tiles(tiles::Tiles),
    Vectors(vectors::Vectors),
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
    let level = Level { combine: &combine, elements: None, sources, extents: Extents { rows, len, columns: 1 }, site };
    level.plan(planner, &[Some(sums)], false);
    sums
}

impl Level<'_> {
    /// The recursion is as deep as the logarithm of the length, to a base of at least 32.
    fn plan(&self, planner: &mut Planner, outputs: &[Option<BufferId>], is_total: bool) {
        let method = self.method(planner.machine);
        let chunks = self.extents.len.div_ceil(method.chunk());
        if chunks == 1 {
            return self.launch(
                planner,
                &method,
                if is_total { Task::Totals(outputs) } else { Task::Prefixes(outputs, &[]) },
            );
        }
        let extents = Extents { len: chunks, ..self.extents };
        let temporaries = |planner: &mut Planner| -> Vec<_> {
            self.dtypes()
                .map(|dtype| planner.temporary(ArrayType::new(dtype, &[extents.rows, chunks, extents.columns])))
                .collect()
        };
        let all = |buffers: &[BufferId]| buffers.iter().copied().map(Some).collect::<Vec<_>>();

        let totals = temporaries(planner);
        self.launch(planner, &method, Task::Totals(&all(&totals)));
        let sources =
            totals.into_iter().zip(self.dtypes()).map(|(buffer, dtype)| Source { buffer, dtype, is_uniform: false });
        let next = Level { elements: None, sources: sources.collect(), extents, ..*self };
        if is_total {
            return next.plan(planner, outputs, true);
        }
        let carries = temporaries(planner);
        next.plan(planner, &all(&carries), false);
        self.launch(planner, &method, Task::Prefixes(outputs, &carries));
    }

    fn dtypes(&self) -> impl Iterator<Item = DType> {
        self.combine.results().iter().map(|&id| self.combine[id].ty.dtype)
    }

    fn method(&self, machine: &Machine) -> Method {
        let tiles = tiles::Tiles::choose(self.extents, self.dtypes().map(DType::bytes).sum(), machine);
        let along_rows =
            tiles.map(Method::Tiles).or(vectors::Vectors::choose(self.extents, machine).map(Method::Vectors));
        along_rows.unwrap_or_else(|| Method::Runs(runs::Runs::choose(self.extents, machine)))
    }

    fn launch(&self, planner: &mut Planner, method: &Method, task: Task) {
        let kernel = match method {
            Method::Runs(runs) => runs.write(Writer::new(self, &task)),
            Method::Tiles(tiles) => tiles.write(Writer::new(self, &task)),
            Method::Vectors(vectors) => vectors.write(Writer::new(self, &task)),
        };
        planner.launch(&kernel, &[self.site]);
    }
}

impl Method {
    fn chunk(&self) -> usize {
        match self {
            Method::Runs(runs) => runs.chunk,
            Method::Tiles(tiles) => tiles.len(),
            Method::Vectors(vectors) => vectors.chunk(),
        }
    }
}
