//! Makes a function also say which node made the first NaN or infinity in its results.
//!
//! Each element gets a shadow: the earliest node that is to blame for it, if it is not finite. Shadows are rearranged and
//! selected with their elements, and joined by their minimum. So a NaN that a `select` discards, or an infinity that a
//! later step absorbs, is never reported. Neither is one that the program spells, until it turns into a NaN.
//!
//! Limits: a comparison hides a NaN, since that is how programs test for one. A loop or a branch is blamed as a whole.
//! The shadows about double the work.

use super::algebra::{Sheet, Term, align};
use crate::graph::{
    Axes, Combiner, Contraction, Graph, Id, Labels, Op, Pointwise, Reducer, Scalar, Scan, Scatter, Site,
};

// A shadow below these is twice a node's index, plus one if that node made an infinity rather than a NaN.
const SPELLED_NAN: u32 = u32::MAX - 2;
const SPELLED_INFINITY: u32 = u32::MAX - 1;
const FINITE: u32 = u32::MAX;

/// The origin of the first value that was not finite.
#[derive(Clone, Copy, Debug)]
pub struct Blame {
    /// The index of the node that made it, or of the parameter that held it.
    pub node: usize,
    /// Whether it was a NaN rather than an infinity.
    pub is_nan: bool,
}

impl Blame {
    /// What the result that [`with_blame`] adds means.
    pub fn decode(shadow: u32) -> Option<Blame> {
        (shadow < SPELLED_NAN).then_some(Blame { node: shadow as usize / 2, is_nan: shadow.is_multiple_of(2) })
    }
}

/// `graph`, which has no region, with one more result: a `u32` for [`Blame::decode`].
pub fn with_blame(graph: &Graph) -> Graph {
    let mut blamed = graph.clone();
    let mut shadows: Vec<Option<Id>> = Vec::new();
    for ((id, node), uses) in graph.nodes().zip(graph.use_counts()) {
        let sheet = &Sheet::new(&mut blamed, node.site);
        let operands: Vec<_> =
            node.operands.iter().map(|&x| (sheet.term(x), shadows[x.index()].map(|id| sheet.term(id)))).collect();
        let is_watched = uses > 0 && (!node.ty.is_empty() || matches!(node.op, Op::Region(_)));
        shadows.push(is_watched.then(|| shadow(&node.op, sheet.term(id), &operands)).flatten().map(|term| term.id));
    }

    let mut first = blamed.at(Site::caller()).full(&[], Scalar::new(FINITE));
    for &result in graph.results() {
        if let Some(shadow) = shadows[result.index()] {
            let sheet = &Sheet::new(&mut blamed, graph[result].site);
            first = least(sheet.term(shadow)).with(Pointwise::Minimum, [sheet.term(first)]).id;
        }
    }
    blamed.set_results([graph.results(), &[first]].concat());
    blamed
}

/// The shadow of `y`, which is `op` on `operands`. `None` means that no element is to blame.
fn shadow<'a>(op: &Op, y: Term<'a>, operands: &[(Term<'a>, Option<Term<'a>>)]) -> Option<Term<'a>> {
    let filled = |&(x, shadow): &(Term<'a>, Option<Term<'a>>)| shadow.unwrap_or_else(|| code(x, FINITE));
    let only_nans = |x: Term<'a>, shadow| is_nan(x).select(shadow, code(x, FINITE));
    let is_float = y.ty().dtype.is_float();
    let inherited = match (op, operands) {
        (Op::Literal(value), _) if value.to_f64().is_finite() => return None,
        (Op::Size(_), _) => return None,
        (Op::Literal(_) | Op::Constant(_), _) if is_float => {
            Some(is_nan(y).select(code(y, SPELLED_NAN), code(y, SPELLED_INFINITY)))
        }
        _ if !is_float && operands.iter().all(|(_, shadow)| shadow.is_none()) => return None,
        (Op::View(_) | Op::Concatenate(_) | Op::Update(_), _) => {
            let parts: Vec<Id> = operands.iter().map(|operand| filled(operand).id).collect();
            return Some(y.map(|builder, _| builder.add(op.clone(), &parts)));
        }
        (Op::Gather(_), [source, indices @ ..]) => {
            let operands: Vec<Id> = [filled(source).id].into_iter().chain(indices.iter().map(|(x, _)| x.id)).collect();
            return Some(y.map(|builder, _| builder.add(op.clone(), &operands)));
        }
        (Op::Check(_), &[(_, shadow), _]) => return shadow,
        (Op::Region(_), _) => return earliest(operands.iter().map(|&(_, shadow)| shadow.map(least))),
        (&Op::Scatter(scatter), [base, (indices, _), updates]) => {
            let operands = [filled(base).id, indices.id, filled(updates).id];
            Some(y.map(|builder, _| builder.add(Op::Scatter(Scatter { reducer: Reducer::Min, ..scatter }), &operands)))
        }
        (Op::Pointwise(Pointwise::Select), [(condition, _), then, otherwise]) => {
            return Some(condition.select(filled(then), filled(otherwise)));
        }
        (Op::Pointwise(op), _) if op.is_comparison() => return None,
        // An integer that was made from a NaN is as wrong as the NaN.
        (Op::Pointwise(Pointwise::Cast(_)), &[(x, Some(shadow))]) if !is_float && x.ty().dtype.is_float() => {
            Some(only_nans(x, shadow))
        }
        (Op::Reduce(reducer, axes), &[(x, Some(shadow))]) if reducer.gives_position() && x.ty().dtype.is_float() => {
            Some(only_nans(x, shadow).reduce(Reducer::Min, axes))
        }
        (Op::Reduce(_, axes), &[(_, shadow)]) => shadow.map(|shadow| shadow.reduce(Reducer::Min, axes)),
        (Op::Scan(scan), _) => earliest(operands.iter().map(|&(_, shadow)| shadow)).map(|shadow| {
            let least = Scan { combiner: Combiner::Pointwise(Pointwise::Minimum), component: 0, ..*scan };
            shadow.map(|builder, shadow| builder.add(Op::Scan(least), &[shadow]))
        }),
        (Op::Sort(sort), &[(x, shadow)]) => {
            let order = x.map(|builder, x| builder.argsort(x, sort.axis));
            let shadow = shadow.filter(|_| !sort.gives_positions)?;
            return Some(shadow.map(|builder, shadow| builder.take_along(shadow, sort.axis, order.id)));
        }
        (Op::Contract(Contraction { left, right, result }), &[(_, a), (_, b)]) => {
            let sides = [(a, left), (b, right)].map(|(shadow, own)| Some(along_result(shadow?, own, result, y)));
            earliest(sides)
        }
        (Op::Pointwise(_), _) => earliest(operands.iter().map(|&(_, shadow)| shadow)),
        // Any element of an operand may have reached any of the result.
        _ if is_float => earliest(operands.iter().map(|&(_, shadow)| shadow.map(least))).map(|least| {
            let shape = y.shape();
            least.map(|builder, least| builder.broadcast(least, &shape, &[]))
        }),
        _ => None,
    };
    if !is_float {
        return inherited;
    }

    let fresh = |is_infinite: u32| code(y, 2 * y.id.index() as u32 + is_infinite);
    let own = is_nan(y).select(fresh(0), fresh(1));
    let blame = inherited.map_or(own, |inherited| {
        // An infinity of the program's own explains another infinity, but not a NaN.
        let explains = inherited.with(Pointwise::Lt, [is_nan(y).select(code(y, SPELLED_INFINITY), code(y, FINITE))]);
        explains.select(inherited, own)
    });
    Some(y.is_finite().select(code(y, FINITE), blame))
}

/// For each element of the contraction `y`, the least of the shadows in one operand that it depends on.
fn along_result<'a>(shadow: Term<'a>, own: &Labels, result: &Labels, y: Term<'a>) -> Term<'a> {
    let summed: Axes = (0..own.len()).filter(|&axis| !result.contains(&own[axis])).collect();
    let kept: Labels = own.iter().copied().filter(|label| result.contains(label)).collect();
    let shape = y.shape();
    shadow.reduce(Reducer::Min, &summed).map(|builder, least| align(builder, least, &kept, result, &shape))
}

fn least(shadow: Term) -> Term {
    shadow.reduce(Reducer::Min, &(0..shadow.ty().rank()).collect::<Axes>())
}

fn earliest<'a>(shadows: impl IntoIterator<Item = Option<Term<'a>>>) -> Option<Term<'a>> {
    shadows.into_iter().flatten().reduce(|a, b| a.with(Pointwise::Minimum, [b]))
}

fn is_nan(x: Term) -> Term {
    x.with(Pointwise::Ne, [x])
}

/// One shadow for every element of `like`.
fn code(like: Term, shadow: u32) -> Term {
    let shape = like.shape();
    like.map(|builder, _| builder.full(&shape, Scalar::new(shadow)))
}
