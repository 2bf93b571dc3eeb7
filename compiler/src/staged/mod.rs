//! A function that several members compute together: ordinary graphs, and the blocks that move between them.
//!
//! There is one kind of exchange: a member sends a block, or some rows of it, to another. A halo, a carry, the partial
//! results of a sum and an array that is collected differ only in which rows go where.

mod print;

use std::{ops::Range, sync::Arc};

use crate::graph::{self, ArrayType, Builder, Graph, Id, Site};

/// Those who share the work.
#[derive(Clone, Debug, PartialEq)]
pub struct Team {
    /// Each member's share of the rows, in proportion. None is negative, and one is positive.
    pub weights: Vec<f64>,
    /// An array is split if it has at least so many bytes.
    pub least_bytes: usize,
    /// Whether every member does the work that is not split, and holds its results. If not, the first does.
    pub replicates: bool,
}

impl Team {
    /// Where each member's share of `extent` rows starts, and then where the last one ends.
    pub fn bounds(&self, extent: usize) -> Bounds {
        let total: f64 = self.weights.iter().sum();
        let ends = self.weights.iter().scan(0.0, |sum, weight| {
            *sum += weight;
            Some(if *sum == total { extent } else { ((*sum / total * extent as f64).round() as usize).min(extent) })
        });
        [0].into_iter().chain(ends).collect()
    }

    /// The shares of an axis. They are an argument's if one has the extent, so that its rows stay where they are.
    pub fn bounds_like<'a>(&self, extent: usize, arguments: impl IntoIterator<Item = &'a Layout>) -> Bounds {
        let like = |layout: &Layout| match layout {
            Layout::Split { bounds, .. } if bounds.last() == Some(&extent) => Some(bounds.clone()),
            _ => None,
        };
        arguments.into_iter().find_map(like).unwrap_or_else(|| self.bounds(extent))
    }

    /// The axis along which an array is split when nothing speaks for another: its first, if it is large.
    pub fn axis_for(&self, ty: &ArrayType) -> Option<usize> {
        ty.shape.iter().position(|&extent| extent > 1).filter(|_| !ty.is_empty() && ty.bytes() >= self.least_bytes)
    }

    /// Where an array goes that is given to the team.
    pub fn layout_for(&self, ty: &ArrayType) -> Layout {
        self.axis_for(ty).map_or(self.unsplit(), |axis| Layout::Split { axis, bounds: self.bounds(ty.shape[axis]) })
    }

    /// Where an array is that is not split.
    pub fn unsplit(&self) -> Layout {
        if self.replicates { Layout::Everywhere } else { Layout::First }
    }
}

/// Member `k` has the rows `bounds[k]..bounds[k + 1]`.
pub type Bounds = Arc<[usize]>;

/// Who holds which elements of an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// The first member holds all of it.
    First,
    /// Each member holds all of it.
    Everywhere,
    /// Each member holds some consecutive positions along an axis. One that has none has no block.
    Split {
        /// The axis.
        axis: usize,
        /// The positions.
        bounds: Bounds,
    },
}

impl Layout {
    /// The part of the array that `member` holds, if any.
    pub fn part_of(&self, member: usize) -> Option<Part> {
        match self {
            Layout::First => (member == 0).then_some(Part::Whole),
            Layout::Everywhere => Some(Part::Whole),
            Layout::Split { axis, bounds } => Some(bounds[member]..bounds[member + 1])
                .filter(|rows| !rows.is_empty())
                .map(|rows| Part::Rows(*axis, rows)),
        }
    }
}

/// Some elements of an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// All of them.
    Whole,
    /// Those at these positions, which are at least one, along this axis.
    Rows(usize, Range<usize>),
}

impl Part {
    /// The type of this part of an array.
    pub fn of(&self, ty: &ArrayType) -> ArrayType {
        let mut part = ty.clone();
        if let Part::Rows(axis, rows) = self {
            part.shape[*axis] = rows.len();
        }
        part
    }

    /// The same elements of an array with these extents, as `Whole` if they are all.
    pub fn within(self, shape: &[usize]) -> Part {
        match self {
            Part::Rows(axis, rows) if rows.len() == shape[axis] => Part::Whole,
            part => part,
        }
    }

    /// This part of an array, given the node that has its part `held`, which contains it.
    pub fn of_node(&self, b: &mut Builder, x: Id, held: &Part) -> Id {
        let start = if let Part::Rows(_, held) = held { held.start } else { 0 };
        match self {
            Part::Rows(axis, rows) if rows.len() < b.ty(x).shape[*axis] => {
                b.slice_axis(x, *axis, graph::Range::new(rows.start - start, rows.len()))
            }
            _ => x,
        }
    }

    /// The function from an array of this type to this part of it.
    pub fn cut(&self, ty: &ArrayType, site: Site) -> Graph {
        let mut graph = Graph::default();
        let whole = graph.add_parameter(ty.clone(), site);
        let part = self.of_node(&mut graph.at(site), whole, &Part::Whole);
        graph.set_results(vec![part]);
        graph
    }
}

/// One member's block of an array: a number below [`Staged::slots`]. It is filled once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(pub usize);

/// An array of a staged function.
#[derive(Clone, Debug)]
pub struct Spread {
    /// The type of the whole.
    pub ty: ArrayType,
    /// Who holds what.
    pub layout: Layout,
    /// The block of each member that has one.
    pub slots: Vec<Option<Slot>>,
}

/// A function for a team.
#[derive(Clone, Debug, Default)]
pub struct Staged {
    /// How many blocks it names.
    pub slots: usize,
    /// Its arguments, laid out as the pass was told.
    pub parameters: Vec<Spread>,
    /// What is done, each with the blocks that are not needed after it.
    pub steps: Vec<(Step, Vec<Slot>)>,
    /// What it returns.
    pub results: Vec<Spread>,
    /// The places at which a split array has to be put together, with what prevents splitting there and the bytes.
    pub collected: Vec<Collected>,
}

impl Staged {
    /// The bytes that members send each other. A loop whose length is not known counts as one step.
    pub fn exchanged_bytes(&self) -> u64 {
        let bytes = |(step, _): &(Step, _)| match step {
            Step::Stage(stage) => stage.transfers.iter().map(|transfer| transfer.ty().bytes() as u64).sum(),
            Step::Repeat(repeat) => {
                let each: u64 = repeat.test.iter().chain([&repeat.step]).map(Staged::exchanged_bytes).sum();
                each.saturating_mul(repeat.len.unwrap_or(1) as u64)
            }
        };
        self.steps.iter().map(bytes).fold(0, u64::saturating_add)
    }
}

/// An operation that is done in one place, although an operand is split.
#[derive(Clone, Debug)]
pub struct Collected {
    /// The user's line.
    pub site: Site,
    /// What kind of operation it is, such as "a sort".
    pub what: &'static str,
    /// The size of its split operands.
    pub bytes: usize,
}

/// A part of a staged function.
#[derive(Clone, Debug)]
pub enum Step {
    /// Work, and the exchange that it needs.
    Stage(Stage),
    /// A loop whose steps need exchanges.
    Repeat(Box<Repeat>),
}

/// An exchange, and then a graph for each member that has work.
#[derive(Clone, Debug, Default)]
pub struct Stage {
    /// The blocks that move. All were there before the stage.
    pub transfers: Vec<Transfer>,
    /// The work, in order.
    pub tasks: Vec<Task>,
    /// How many of the first tasks need no transfer, and so run during the exchange.
    pub early: usize,
}

/// A copy of a block, or of a part of it, for another member.
#[derive(Clone, Debug)]
pub struct Transfer {
    /// Who sends it.
    pub from: usize,
    /// Who receives it.
    pub to: usize,
    /// The sender's block.
    pub source: Slot,
    /// The type of that block.
    pub source_ty: ArrayType,
    /// What is sent of it. Positions count from the start of the block.
    pub part: Part,
    /// Where the receiver keeps the copy.
    pub copy: Slot,
}

impl Transfer {
    /// The type of what is sent.
    pub fn ty(&self) -> ArrayType {
        self.part.of(&self.source_ty)
    }
}

/// An ordinary function, which one member applies to blocks that it holds.
#[derive(Clone, Debug)]
pub struct Task {
    /// Who runs it.
    pub member: usize,
    /// The function, already rewritten. The address of the `Arc` can key a cache.
    pub graph: Arc<Graph>,
    /// Its arguments.
    pub inputs: Vec<Slot>,
    /// Its results.
    pub outputs: Vec<Slot>,
}

/// Applies a staged function to its own results, until the first of `len`, `count` and `test` ends that.
#[derive(Clone, Debug)]
pub struct Repeat {
    /// From the operands to the next state, which is laid out as the first.
    pub step: Staged,
    /// From the operands to a `bool` that says whether to take another step.
    pub test: Option<Staged>,
    /// The first state, then the arrays that every step is given.
    pub operands: Vec<Spread>,
    /// The most steps.
    pub len: Option<usize>,
    /// An `i64` that limits the steps too.
    pub count: Option<Spread>,
    /// The last state.
    pub state: Vec<Spread>,
}
