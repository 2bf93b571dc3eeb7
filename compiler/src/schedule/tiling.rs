//! Finds the terms of a nest that are worth staging: the operands of a product, and reads against the grain.

use crate::{
    index::{Axis, AxisSet},
    kernel::{Form, Nest, TermId},
};

/// The most terms that one kernel stages.
const MAX_STAGED: usize = 3;

/// A reduction along `depth` of terms that each lack `rows` or `columns`.
pub struct Product {
    pub rows: Axis,
    pub columns: Axis,
    pub depth: Axis,
    /// The terms over `rows` and `depth`.
    pub left: Vec<TermId>,
    /// The terms over `depth` and `columns`.
    pub right: Vec<TermId>,
}

/// The nest as a product whose rows and columns are at least `least_side`, if it is one.
pub fn product(nest: &Nest, least_side: usize) -> Option<Product> {
    let (_, reduction) = nest.terms.folds().next().filter(|_| nest.is_product)?;
    let &[depth] = &reduction.axes[..] else { return None };
    let with_sides = |rows: Axis, columns: Axis| {
        let all = AxisSet::of(&[rows, columns, depth]);
        let is_factor = |id: TermId| !all.is_subset(nest.terms[id].axes);
        let cone = nest.terms.cone(reduction.operands.iter().copied(), is_factor);
        let over = |side: Axis| -> Vec<TermId> {
            let varies = |id: &TermId| nest.terms[*id].axes & all == AxisSet::of(&[side, depth]);
            cone.iter().copied().filter(varies).collect()
        };
        let (left, right) = (over(rows), over(columns));
        let shares_all = cone.iter().all(|&id| is_factor(id) || nest.terms[id].form.index().is_none());
        (shares_all && !left.is_empty() && !right.is_empty() && left.len() + right.len() <= MAX_STAGED)
            .then_some(Product { rows, columns, depth, left, right })
    };
    let sides: Vec<_> = sides(nest, least_side).collect();
    let pairs = (0..sides.len()).flat_map(|column| (0..column).map(move |row| (row, column)));
    let products = pairs.filter_map(|(row, column)| with_sides(sides[row], sides[column]));
    let is_written_along = |columns: Axis| nest.outputs[0].offset.stride(columns) == Some(1);
    products.max_by_key(|product| (is_written_along(product.columns), product.rows.extent.min(product.columns.extent)))
}

/// A map whose outputs are contiguous along `columns`, and some of whose loads along `rows`.
pub struct Transpose {
    pub rows: Axis,
    pub columns: Axis,
    pub loads: Vec<TermId>,
}

/// The nest as a transpose with at least so many rows and columns, if it is one.
pub fn transpose(nest: &Nest, [least_rows, least_columns]: [usize; 2]) -> Option<Transpose> {
    let is_map = nest.terms.folds().next().is_none()
        && nest.serial.is_empty()
        && nest.outputs.iter().all(|output| output.inner.is_empty());
    let columns = sides(nest, least_columns).find(|&axis| is_map && nest.outputs[0].offset.stride(axis) == Some(1))?;
    sides(nest, least_rows).find_map(|rows| {
        let is_turned = |form: &Form| match form {
            Form::Load(_, index) => index.steps(rows).1 == 1 && index.steps(columns).1 > 4,
            _ => false,
        };
        let loads = nest.terms.iter().filter(|(_, term)| is_turned(&term.form)).map(|(id, _)| id);
        let loads: Vec<_> = loads.take(MAX_STAGED).collect();
        (!loads.is_empty()).then_some(Transpose { rows, columns, loads })
    })
}

/// Whether more of the loads behind a term are contiguous along `axis` than along `other`.
pub fn runs_along(nest: &Nest, term: TermId, axis: Axis, other: Axis) -> bool {
    let cone = nest.terms.cone([term], |_| false);
    let indices = cone.iter().filter_map(|&id| nest.terms[id].form.index());
    let indices = indices.filter(|index| AxisSet::of(&[axis, other]).is_subset(index.axes()));
    let contiguous = |axis: Axis| indices.clone().filter(|index| index.steps(axis).1 == 1).count();
    contiguous(axis) > contiguous(other)
}

fn sides(nest: &Nest, least: usize) -> impl Iterator<Item = Axis> {
    let is_side = move |axis: &Axis| axis.extent >= least && nest.split.is_none_or(|split| split.part != *axis);
    nest.parallel.iter().copied().filter(is_side)
}
