//! Writes short loops out in full.
//!
//! The distance from a point to each of many centres walks the point's few coordinates over and over. Once that walk
//! is unrolled they are loaded once, and stay in registers. The extent is then part of the kernel's text, so only a
//! nest that runs for long is worth a build of its own.

use super::layout::{Layout, Schedule, Spread, Walk};
use crate::{
    index::{Axis, AxisSet},
    kernel::Nest,
    target::Machine,
};

/// The longest axis that is unrolled.
const MAX_EXTENT: usize = 32;
/// The longest parallel axis that a work-item takes whole, to load once what its points share.
const MAX_SHARING_EXTENT: usize = 8;
/// The most statements that unrolling may leave.
const MAX_STATEMENTS: usize = 1024;

/// The inner axes that are short enough to unroll.
pub fn candidates(nest: &Nest, machine: &Machine) -> AxisSet {
    let is_cut = |axis: Axis| nest.split.is_some_and(|split| split.axis == axis) || nest.crossing_axis() == Some(axis);
    let is_long = is_long(nest, machine);
    let used: AxisSet = nest.terms.iter().map(|(_, term)| term.axes).collect();
    let inner = (used - AxisSet::of(&nest.parallel) - nest.serial).among(&nest.axes);
    inner.filter(|&axis| is_long && axis.extent <= MAX_EXTENT && !is_cut(axis)).collect()
}

/// Whether a nest runs for long enough to repay a longer build, or one of its own.
pub fn is_long(nest: &Nest, machine: &Machine) -> bool {
    let part: AxisSet = nest.split.iter().map(|split| split.part).collect();
    nest.terms.iter().any(|(_, term)| (term.axes - part).volume(&nest.axes) >= machine.long_points as f64)
}

/// The short parallel axes along which the steps of a reduction load the same elements.
fn sharing_axes(nest: &Nest, machine: &Machine) -> impl Iterator<Item = Axis> {
    let reduced: AxisSet = nest.terms.folds().map(|(_, reduction)| AxisSet::of(&reduction.axes)).collect();
    let loads =
        nest.terms.iter().filter(move |(_, term)| term.form.index().is_some() && !(term.axes & reduced).is_empty());
    let loads: Vec<_> = loads.map(|(_, term)| term.axes).collect();
    let suits = nest.serial.is_empty() && is_long(nest, machine);
    let is_short =
        |axis: &Axis| axis.extent <= MAX_SHARING_EXTENT && nest.split.is_none_or(|split| split.part != *axis);
    nest.parallel
        .iter()
        .copied()
        .filter(is_short)
        .filter(move |&axis| suits && loads.iter().any(|axes| !axes.contains(axis)))
}

/// Gives a CPU's work-item the whole of a short row of results at once, so that what all rows share stays in registers.
pub fn short_row(nest: &Nest, machine: &Machine, schedule: &mut Schedule, axis: Axis) {
    let spread = schedule[axis].spread;
    let is_result = nest.parallel.contains(&axis) || nest.crossing_axis() == Some(axis);
    if is_result && axis.extent <= MAX_EXTENT && nest.serial.is_empty() && is_long(nest, machine) {
        adopt_if_it_fits(nest, schedule, axis, Layout::resident(spread, axis.extent.div_ceil(spread.width())));
    }
}

/// Unrolls the candidates that a work-item walks alone, by scalars or by vectors, shortest first, and returns them.
pub fn short_axes(nest: &Nest, machine: &Machine, schedule: &mut Schedule) -> Vec<Axis> {
    let is_alone =
        |&axis: &Axis| !matches!(schedule[axis].spread, Spread::Threads(..)) && schedule[axis].walk == Walk::Whole;
    let mut axes: Vec<_> = candidates(nest, machine).among(&nest.axes).filter(is_alone).collect();
    axes.sort_by_key(|axis| axis.extent);
    axes.extend(sharing_axes(nest, machine).filter(|&axis| schedule[axis].spread == Spread::Serial));
    axes.retain(|&axis| {
        let spread = schedule[axis].spread;
        adopt_if_it_fits(nest, schedule, axis, Layout::resident(spread, axis.extent.div_ceil(spread.width())))
    });
    axes
}

fn adopt_if_it_fits(nest: &Nest, schedule: &mut Schedule, axis: Axis, unrolled: Layout) -> bool {
    let looped = std::mem::replace(&mut schedule[axis], unrolled);
    let fits = schedule.statements(nest) <= MAX_STATEMENTS;
    if !fits {
        schedule[axis] = looped;
    }
    fits
}
