//! Sums of products, written with subscripts.
//!
//! `"ij,jk,k->i"` becomes contractions of two operands each, the pair that shrinks the most first. Above
//! `Rewriting::Exact` the rewriter then orders them again, with the products around them, by their multiplications.

use ndarray::Dimension;

use super::slice::Part;
use crate::{
    graph::{Axes, Builder, Contraction, Id, Labels, MAX_RANK, Op, Range, Reducer, Shape},
    trace::{Expr, Input, Mistake, Number, Tracer},
    tree::{TreeOf, disassemble},
};

/// The axes of an ellipsis have the labels below this one, which no letter has.
const ELLIPSIS_END: u8 = MAX_RANK as u8;

/// NumPy's `einsum` with an explicit `->`, over a tuple. The result's rank is checked while tracing.
///
/// A letter that the result lacks is summed over, and one that an operand repeats reads its diagonal. `...` stands for
/// any other axes. Extents of 1 broadcast. The order of the products is chosen by their cost.
#[track_caller]
pub fn einsum<T: Number, D: Dimension>(subscripts: &str, operands: impl TreeOf<T>) -> Expr<T, D> {
    let operands = disassemble(&operands).leaves;
    Expr::record("einsum", |t| {
        let operands: Vec<_> = operands.iter().map(|&operand| t.input(operand)).collect();
        contract(t, subscripts, operands, D::NDIM)
    })
}

fn contract(t: &mut Tracer, subscripts: &str, mut operands: Vec<Input>, rank: Option<usize>) -> Result<Id, Mistake> {
    let refusal = |t: &Tracer, problem: String, operands: &[Input]| {
        let operands: Vec<_> = operands.iter().collect();
        t.mistake(format!("`einsum` cannot follow the subscripts \"{subscripts}\""), problem, &operands)
    };
    let (labels, result) = parse(subscripts, &operands, rank).map_err(|problem| refusal(t, problem, &operands))?;
    unify(t, &mut operands, &labels);
    let extents = Extents::of(&operands, &labels).map_err(|problem| refusal(t, problem, &operands))?;
    let factor = |(operand, labels): (&Input, _)| Factor::new(&mut t.builder(), operand.id, labels, &extents);
    let mut factors: Vec<_> = operands.iter().zip(labels).map(factor).collect();

    for at in 0..factors.len() {
        let needed = needed(&factors, &[at], &result);
        factors[at].sum_all_but(&mut t.builder(), &needed);
    }
    while let Some(pair @ [first, second]) = best_pair(&factors, &result, &extents) {
        let labels = if factors.len() == 2 { result.clone() } else { needed(&factors, &pair, &result) };
        let (right, left) = (factors.remove(second), factors.remove(first));
        let contraction = Contraction { left: left.labels, right: right.labels, result: labels.clone() };
        factors
            .insert(first, Factor { id: t.add(Op::Contract(renumbered(contraction)), &[left.id, right.id])?, labels });
    }
    let Factor { id, labels } = &factors[0];
    Ok(t.builder().permute(*id, &result.iter().map(|&label| position(labels, label)).collect::<Axes>()))
}

/// The labels of each operand's axes and of the result's, or what is wrong with them.
fn parse(subscripts: &str, operands: &[Input], rank: Option<usize>) -> Result<(Vec<Labels>, Labels), String> {
    let text: String = subscripts.split_whitespace().collect();
    let (terms, result) = text.split_once("->").ok_or("they need `->`, and after it the axes of the result")?;
    let terms: Vec<_> = terms.split(',').collect();
    if terms.len() != operands.len() {
        return Err(format!("they name {} operands, and there are {}", terms.len(), operands.len()));
    }
    let of_operand = |(term, x): (&str, &Input)| {
        let labels = spell(term, x.rank().saturating_sub(term.len() - if term.contains("...") { 3 } else { 0 }))?;
        let fits = labels.len() == x.rank();
        fits.then_some(labels).ok_or_else(|| format!("`{term}` does not name the {} axes of {x}", x.rank()))
    };
    let labels = terms.into_iter().zip(operands).map(of_operand).collect::<Result<Vec<_>, String>>()?;

    let hidden = labels.iter().flatten().min().map_or(0, |&least| ELLIPSIS_END.saturating_sub(least));
    if hidden > 0 && !result.contains("...") {
        return Err("the result needs `...` too: give letters to axes that are summed".into());
    }
    let result = spell(result, hidden.into())?;
    for (at, &label) in result.iter().enumerate() {
        if result[..at].contains(&label) {
            return Err(format!("the result has {} twice", name(label)));
        } else if !labels.iter().flatten().any(|&other| other == label) {
            return Err(format!("the result has {}, which no operand has", name(label)));
        }
    }
    match rank {
        Some(rank) if rank != result.len() => Err(format!("they give {} axes, and its type has {rank}", result.len())),
        _ => Ok((labels, result)),
    }
}

/// The labels of a term whose ellipsis, if it has one, stands for `hidden` axes. Those align at their last.
fn spell(term: &str, hidden: usize) -> Result<Labels, String> {
    let (before, hidden, after) = term.split_once("...").map_or((term, 0, ""), |(a, b)| (a, hidden as u8, b));
    match before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
        Some(odd) => Err(format!("`{odd}` in `{term}` is neither a letter nor part of one `...`")),
        None => Ok(before.bytes().chain(ELLIPSIS_END - hidden..ELLIPSIS_END).chain(after.bytes()).collect()),
    }
}

fn name(label: u8) -> String {
    if label < ELLIPSIS_END { "an axis of `...`".into() } else { format!("`{}`", char::from(label)) }
}

/// Gives the axes of each label one length, where that of some is known only on the device.
fn unify(t: &mut Tracer, operands: &mut [Input], labels: &[Labels]) {
    for label in (0..=u8::MAX).filter(|label| labels.iter().any(|own| own.contains(label))) {
        let axes = operands.iter_mut().zip(labels).filter(|(_, own)| own.contains(&label));
        let axes = axes.map(|(x, own)| (x, position(own, label))).filter(|(x, axis)| x.shape[*axis] != 1);
        t.unify(&mut axes.collect::<Vec<_>>());
    }
}

fn position(labels: &[u8], label: u8) -> usize {
    labels.iter().position(|&other| other == label).expect("the label is among them")
}

/// The extent of each label.
struct Extents([usize; 128]);

impl Extents {
    fn of(operands: &[Input], labels: &[Labels]) -> Result<Extents, String> {
        let mut extents = [1; 128];
        for (x, own) in operands.iter().zip(labels) {
            for (&label, &extent) in own.iter().zip(&x.shape) {
                let (known, first) = (&mut extents[usize::from(label)], x.shape[position(own, label)]);
                if extent != first || extent != *known && extent != 1 && *known != 1 {
                    let other = if extent != first { first } else { *known };
                    return Err(format!("{} has the extents {other} and {extent}", name(label)));
                }
                *known = if extent == 1 { *known } else { extent };
            }
        }
        Ok(Extents(extents))
    }

    fn volume<'a>(&self, labels: impl IntoIterator<Item = &'a u8>) -> f64 {
        labels.into_iter().map(|&label| self.0[usize::from(label)] as f64).product()
    }
}

/// An array whose axes have distinct labels.
struct Factor {
    id: Id,
    labels: Labels,
}

impl Factor {
    /// Drops the axes that are stretched, and reads the diagonal of those that share a label.
    fn new(b: &mut Builder, id: Id, labels: Labels, extents: &Extents) -> Factor {
        let axes = labels.into_iter().zip(b.ty(id).shape.clone());
        let (mut labels, shape): (Labels, Shape) =
            axes.filter(|&(label, extent)| extent == extents.0[usize::from(label)]).unzip();
        let mut id = b.reshape(id, &shape);
        while let Some(second) = (0..labels.len()).find(|&axis| labels[..axis].contains(&labels[axis])) {
            let first = position(&labels, labels[second]);
            let others = (0..labels.len()).filter(|&axis| axis != first && axis != second);
            let order: Axes = others.chain([first, second]).collect();
            id = b.permute(id, &order);
            labels = order[..order.len() - 1].iter().map(|&axis| labels[axis]).collect();

            let (last, mut shape) = (labels.len() - 1, b.ty(id).shape.clone());
            let len = shape.remove(last);
            shape[last] = len * len;
            id = b.reshape(id, &shape);
            id = Part::along(&shape, last, Range { start: 0, len, step: len as isize + 1 }).read(b, id);
        }
        Factor { id, labels }
    }

    fn sum_all_but(&mut self, b: &mut Builder, needed: &Labels) {
        let summed: Axes = (0..self.labels.len()).filter(|&axis| !needed.contains(&self.labels[axis])).collect();
        if !summed.is_empty() {
            *self = Factor { id: b.reduce(Reducer::Sum, self.id, &summed), labels: needed.clone() };
        }
    }
}

/// The labels of some factors, each once.
fn union(factors: &[Factor], chosen: &[usize]) -> Labels {
    let all: Labels = chosen.iter().flat_map(|&at| factors[at].labels.iter().copied()).collect();
    (0..all.len()).filter(|&at| !all[..at].contains(&all[at])).map(|at| all[at]).collect()
}

/// The labels of the product of some factors: those that another factor or the result has too.
fn needed(factors: &[Factor], chosen: &[usize], result: &Labels) -> Labels {
    let others = || (0..factors.len()).filter(|at| !chosen.contains(at)).map(|at| &factors[at].labels);
    let mut labels = union(factors, chosen);
    labels.retain(|label| others().chain([result]).any(|other| other.contains(label)));
    labels
}

/// The two factors whose product frees the most elements, and of those the cheapest.
fn best_pair(factors: &[Factor], result: &Labels, extents: &Extents) -> Option<[usize; 2]> {
    let pairs = (0..factors.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
    let scored = pairs.map(|pair| {
        let freed: f64 = pair.iter().map(|&at| extents.volume(&factors[at].labels)).sum();
        (extents.volume(&needed(factors, &pair, result)) - freed, extents.volume(&union(factors, &pair)), pair)
    });
    scored.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(.., pair)| pair)
}

/// The same contraction with its labels counted from 0, so that the choice of letters makes no other node.
fn renumbered(Contraction { left, right, result }: Contraction) -> Contraction {
    let mut order = result.clone();
    order.extend(left.iter().copied().filter(|label| !result.contains(label)));
    let [left, right, result] =
        [left, right, result].map(|labels| labels.iter().map(|&label| position(&order, label) as u8).collect());
    Contraction { left, right, result }
}
