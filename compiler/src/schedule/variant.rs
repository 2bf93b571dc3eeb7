//! Other schedules of a nest that give the same bits, for a tuner to try.
//!
//! A variant changes only how the points of *parallel* axes are dealt out. Those never meet in one sum, so every
//! reduction keeps its order.

use super::layout::{Grid, Layout, Schedule, Side, Spread, Walk};
use crate::{index::Axis, kernel::Nest, target::Machine};

/// The most statements that more copies may make.
const MAX_STATEMENTS: usize = 2048;

/// A departure from the schedule that the compiler would choose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Variant {
    /// None.
    #[default]
    Standard,
    /// Each lane or work-item holds half as many points at once.
    FewerCopies,
    /// Twice as many.
    MoreCopies,
    /// A CPU's work-item walks a quarter as far, and a GPU's map has groups of half the size.
    SmallerGroups,
    /// Four times as far, and twice the size.
    LargerGroups,
}

impl Variant {
    /// Each of them, at the position of its discriminant.
    pub const ALL: [Variant; 5] =
        [Variant::Standard, Variant::FewerCopies, Variant::MoreCopies, Variant::SmallerGroups, Variant::LargerGroups];

    /// `schedule` with this change, wherever it can be made.
    pub(super) fn of(self, schedule: Schedule, nest: &Nest, machine: &Machine) -> Schedule {
        let scale = |value: usize, factor: usize| match self {
            Variant::FewerCopies | Variant::SmallerGroups => value.div_ceil(factor),
            _ => value * factor,
        };
        let varied = match self {
            Variant::Standard => None,
            _ if nest.bins.is_some() || nest.overlap.is_some() => None,
            Variant::FewerCopies | Variant::MoreCopies => with_copies(&schedule, nest, |copies| scale(copies, 2)),
            _ if machine.group_size() == 1 => with_span(&schedule, nest, |span| scale(span, 4)),
            _ => with_group_size(&schedule, nest, machine, scale(schedule.grid.size, 2)),
        };
        varied.unwrap_or(schedule)
    }
}

/// The parallel axes, outermost first, on whose layouts no reduction and no tile depends.
fn free_axes(schedule: &Schedule, nest: &Nest) -> impl Iterator<Item = Axis> {
    nest.parallel.iter().copied().filter(|axis| {
        let is_tiled = schedule[*axis].slab.is_none() && schedule.stagings.iter().any(|tile| tile.axes.contains(axis));
        let is_reduced = nest.terms.folds().any(|(_, reduction)| reduction.axes.contains(axis));
        !is_tiled && !is_reduced && nest.split.is_none_or(|split| split.part != *axis)
    })
}

fn with_copies(schedule: &Schedule, nest: &Nest, change: impl Fn(usize) -> usize) -> Option<Schedule> {
    let is_across = |&axis: &Axis| matches!(schedule[axis].spread, Spread::Lanes(_) | Spread::Threads(_, Side::Across));
    let axis = free_axes(schedule, nest).find(is_across).filter(|_| schedule.stagings.is_empty())?;
    let (mut varied, copies) = (schedule.clone(), change(schedule[axis].copies));
    varied[axis].copies = copies;
    if !copies.is_multiple_of(schedule[axis].adjacent) {
        varied[axis] = Layout { adjacent: 1, is_packed: false, ..varied[axis] };
    }
    if let Walk::Span(span) = varied[axis].walk {
        varied[axis].walk = Walk::Span(span.next_multiple_of(varied[axis].step()));
    }
    (varied.statements(nest) <= MAX_STATEMENTS).then_some(varied)
}

/// It changes the innermost axis that is cut among work-items, or else the outermost.
fn with_span(schedule: &Schedule, nest: &Nest, change: impl Fn(usize) -> usize) -> Option<Schedule> {
    let span_of = |axis: Axis| if let Walk::Span(span) = schedule[axis].walk { Some((axis, span)) } else { None };
    let spans: Vec<_> = free_axes(schedule, nest).filter_map(span_of).collect();
    let &(axis, span) = spans.iter().rfind(|(axis, span)| *span < axis.extent).or(spans.first())?;
    let mut varied = schedule.clone();
    varied[axis].walk = Walk::Span(change(span).min(axis.extent).next_multiple_of(schedule[axis].step()));
    Some(varied)
}

/// Only work-items that share nothing can be grouped at will.
fn with_group_size(schedule: &Schedule, nest: &Nest, machine: &Machine, size: usize) -> Option<Schedule> {
    let is_spread = |axis: &&Axis| matches!(schedule[**axis].spread, Spread::Threads(..));
    let free: Vec<_> = free_axes(schedule, nest).collect();
    let shares_nothing =
        schedule.stagings.is_empty() && nest.axes.iter().filter(is_spread).all(|axis| free.contains(axis));
    let Grid { size: before, across, is_fixed } = schedule.grid;
    let grid = Grid { size, across: if is_fixed && across == before { size } else { across.min(size) }, is_fixed };
    let mut varied = Schedule { grid, ..schedule.clone() };
    for layout in &mut varied.layouts {
        if let Spread::Threads(own, _) = &mut layout.spread {
            *own = grid;
        }
    }
    (shares_nothing && before > 1 && size <= machine.max_group_size).then_some(varied)
}
