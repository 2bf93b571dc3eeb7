//! Scans and reductions, by the user's own functions and by the usual ones.

use ndarray::{Axis, RemoveAxis};

use super::{
    closure::{Call, Closure},
    pad::{Outside, shift},
    scatter::checked_segments,
    shape::{Extent, axis_of, within_limits},
};
use crate::{
    graph::{
        ArrayType, Body, Builder, Combiner, Graph, Id, Op, Operands, PadMode, Pointwise, Reducer, Scalar, Scatter,
        position_type,
    },
    trace::{Expr, Expr1, Input, Length, Lengths, Mistake, Number, Padded, Tracer, Value, bounds},
    tree::{Arrays, Flat, disassemble, reassemble},
};

/// Which results a scan gives: see [`Arrays::scan_with`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Scan {
    axis: Axis,
    is_exclusive: bool,
    is_reversed: bool,
    starts: Option<Expr1<bool>>,
}

impl Scan {
    /// For each element along `axis`, it and all that precede it.
    pub fn along(axis: Axis) -> Scan {
        Scan { axis, is_exclusive: false, is_reversed: false, starts: None }
    }

    /// Leaves each element out of its own result. Where that leaves nothing, the result is the identity.
    pub fn exclusive(self) -> Scan {
        Scan { is_exclusive: true, ..self }
    }

    /// Joins what follows each element, not what precedes it. The function still takes the earlier first.
    pub fn reverse(self) -> Scan {
        Scan { is_reversed: true, ..self }
    }

    /// Scans each segment alone. `starts` has the length of the axis, and is true at the first element of a segment.
    pub fn segmented(self, starts: Expr1<bool>) -> Scan {
        Scan { starts: Some(starts), ..self }
    }
}

macro_rules! running {
    ($($(#[$doc:meta])* $name:ident $op:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self, axis: Axis) -> Self {
            Expr::record(stringify!($name), |t| {
                let x = t.input(self.value);
                let axis = axis_of(t, &x, axis)?;
                Ok(t.builder().scan(&Combiner::Pointwise(Pointwise::$op), &[x.id], axis)[0])
            })
        }
    )*};
}

impl<T: Number, D: RemoveAxis> Expr<T, D> {
    running! {
        /// Running sums, each including its own element.
        cumsum Add;
        /// Running products, each including its own element.
        cumprod Mul;
        /// Running maxima, which are NaN from the first NaN on.
        cummax Maximum;
        /// Running minima, which are NaN from the first NaN on.
        cummin Minimum;
    }
}

/// The arrays of a tree, and the user's function of their elements as traced.
pub(crate) struct Joining {
    call: Call,
    arrays: Flat<Value>,
    types: Vec<ArrayType>,
    identity: Flat<Scalar>,
    closure: Closure,
}

/// The same, checked and ready to be a scan's operands.
struct Joined {
    axis: usize,
    first: Input,
    combiner: Combiner,
    lengths: Lengths,
    /// The tree's arrays as they are stored, padded with the identity, then each captured number, repeated.
    operands: Vec<Id>,
}

impl Joining {
    #[track_caller]
    pub fn of<X: Arrays>(
        operation: &'static str,
        arrays: &X,
        identity: &X::Plain,
        f: impl Fn(X::Item, X::Item) -> X::Item,
    ) -> Joining {
        let (call, arrays, mut numbers) = (Call::of(operation), disassemble(arrays), Flat::default());
        X::disassemble_plain(identity, &mut numbers);
        let types = call.types(&arrays.leaves);
        let elements: Vec<_> = types.iter().chain(&types).map(|ty| ArrayType::new(ty.dtype, &[])).collect();
        let closure = call.trace(&elements, 0, &|values| {
            let item = |values: &[Value]| reassemble(&arrays.structure, values.iter().copied());
            let (earlier, later) = values.split_at(types.len());
            disassemble(&f(item(earlier), item(later)))
        });
        Joining { call, arrays, types, identity: numbers, closure }
    }

    /// The tree of the prefixes that `scan` describes.
    pub fn scan<X: Arrays>(self, scan: Scan) -> X {
        let values = self.call.record(&self.types, |t| {
            let Joined { axis, first, lengths, mut combiner, mut operands } =
                self.joined(t, scan.axis, scan.is_reversed)?;
            let starts = scan.starts.map(|starts| along_axis(t, starts.value, &first, axis)).transpose()?;
            let starts = starts.map(|starts| t.padded(starts.id).filled(&mut t.builder(), [0], Scalar::new(false)));
            if first.shape[axis] == 0 {
                return Ok(operands[..self.types.len()].iter().map(|&x| t.with_lengths(x, &lengths)).collect());
            }
            let b = &mut t.builder();
            let turn = |b: &mut Builder, x| if scan.is_reversed { b.flip(x, axis) } else { x };
            operands.iter_mut().for_each(|x| *x = turn(b, *x));
            let mut restarts = is_first(b, first.shape[axis]);
            if let Some(starts) = starts {
                // Backwards, a segment begins one place after the element that starts the one before.
                let flipped = b.flip(starts, 0);
                let flags = if scan.is_reversed { b.delay(flipped, 0) } else { starts };
                restarts = b.apply(Pointwise::Or, &[restarts, flags]);
                operands.push(b.broadcast(flags, &first.shape, &[axis]));
                combiner = Combiner::Segmented(combiner.into());
            }
            let prefixes = b.scan(&combiner, &operands, axis);
            let finish = |(&identity, mut y): (&Scalar, Id)| {
                if scan.is_exclusive {
                    let restarts = b.broadcast(restarts, &first.shape, &[axis]);
                    let choice = [restarts, b.full(&first.shape, identity), b.delay(y, axis)];
                    y = b.apply(Pointwise::Select, &choice);
                }
                turn(b, y)
            };
            let prefixes: Vec<Id> = self.identity.leaves.iter().zip(prefixes).map(finish).collect();
            Ok(prefixes.into_iter().map(|y| t.with_lengths(y, &lengths)).collect())
        });
        reassemble(&self.arrays.structure, values)
    }

    /// The tree of the totals along `axis`.
    pub fn reduce<X: Arrays>(self, axis: Axis) -> X::Row {
        let mut types = self.types.clone();
        for ty in types.iter_mut().filter(|ty| ty.rank() > 0) {
            ty.shape.remove(axis.0.min(ty.rank() - 1));
        }
        let values = self.call.record(&types, |t| {
            let Joined { axis, mut lengths, combiner, operands, .. } = self.joined(t, axis, false)?;
            let totals = if lengths.remove(axis).bound == 0 {
                self.identity.leaves.iter().map(|&identity| t.builder().full(&bounds(&lengths), identity)).collect()
            } else {
                t.builder().total(&combiner, &operands, axis)[..types.len()].to_vec()
            };
            Ok(totals.into_iter().map(|y| t.with_lengths(y, &lengths)).collect())
        });
        reassemble(&self.arrays.structure, values)
    }

    /// The tree of the totals of `count` runs of rows: the last of each run's prefixes.
    pub fn reduce_segments<X: Arrays>(self, segments: Value, count: Extent) -> X {
        let length = self.call.inspect(|t| count.length(t)).unwrap_or(Length::fixed(1));
        let count = length.bound;
        let mut types = self.types.clone();
        types.iter_mut().filter_map(|ty| ty.shape.first_mut()).for_each(|rows| *rows = count);
        let values = self.call.record(&types, |t| {
            let Joined { first, mut lengths, combiner, mut operands, .. } = self.joined(t, Axis(0), false)?;
            lengths[0] = length;
            let (segments, shape, len) = (along_axis(t, segments, &first, 0)?, &bounds(&lengths), first.shape[0]);
            let previous = shift(t, &segments, &[-1], Outside::Elements(PadMode::Edge))?;
            within_limits(t, shape)?;
            let segments = checked_segments(t, &segments, length)?;
            let b = &mut t.builder();
            let identities: Vec<Id> = self.identity.leaves.iter().map(|&identity| b.full(shape, identity)).collect();
            if len == 0 {
                return Ok(identities.into_iter().map(|y| t.with_lengths(y, &lengths)).collect());
            }
            let starts = b.apply(Pointwise::Ne, &[previous, segments]);
            operands.push(b.lead(starts, &first.shape));
            let prefixes = b.scan(&Combiner::Segmented(combiner.into()), &operands, 0);

            let dtype = position_type(len);
            let (none, rows) = (b.full(&[count], Scalar::from_f64(dtype, -1.0)), b.positions(&[len], 0, dtype));
            let latest = Scatter { reducer: Reducer::Max, axis: 0, is_sorted: true };
            let ends = b.add(Op::Scatter(latest), &[none, segments, rows]);
            let has_rows = b.apply(Pointwise::Ne, &[ends, none]);
            let total = |(identity, y)| {
                let choice = [b.lead(has_rows, shape), b.take(y, 0, ends), identity];
                b.apply(Pointwise::Select, &choice)
            };
            let totals: Vec<Id> = identities.into_iter().zip(prefixes).map(total).collect();
            Ok(totals.into_iter().map(|y| t.with_lengths(y, &lengths)).collect())
        });
        reassemble(&self.arrays.structure, values)
    }

    fn joined(&self, t: &mut Tracer, axis: Axis, is_mirrored: bool) -> Result<Joined, Mistake> {
        let (mut arrays, name): (Vec<Input>, _) =
            (self.arrays.leaves.iter().map(|&x| t.input(x)).collect(), t.operation());
        let Some(mut lengths) = arrays.first().map(Input::lengths) else {
            return Err(t.mistake(format!("`{name}` has nothing to join"), "it was given no array", &[]));
        };
        for (axis, length) in lengths.iter_mut().enumerate() {
            let mut axes: Vec<_> = arrays.iter_mut().filter(|x| axis < x.rank()).map(|x| (x, axis)).collect();
            *length = t.unify(&mut axes).unwrap_or(*length);
        }
        let first = arrays[0].clone();
        let axis = axis_of(t, &first, axis)?;
        if let Some(other) = arrays.iter().find(|other| other.shape != first.shape) {
            let message = format!("the arrays given to `{name}` differ in shape");
            return Err(t.mistake(message, format!("{first} and {other}"), &[&first, other]));
        }
        for (what, structure) in
            [("identity", &self.identity.structure), ("function's result", &self.closure.structure)]
        {
            if *structure != self.arrays.structure {
                let message = format!("the {what} in `{name}` is not shaped like its elements");
                return Err(t.mistake(message, "their `Vec`s differ in length", &[]));
            }
        }
        let (body, captured) = self.combiner(t, is_mirrored)?;
        let stored = |(x, &identity): (&Input, &Scalar)| {
            Padded { lengths: lengths.clone(), ..t.padded(x.id) }.filled(&mut t.builder(), [axis], identity)
        };
        let mut operands: Vec<Id> = arrays.iter().zip(&self.identity.leaves).map(stored).collect();
        operands.extend(captured.into_iter().map(|number| t.builder().lead(number, &first.shape)));
        Ok(Joined { axis, first, lengths, combiner: Combiner::Function(body), operands })
    }

    /// The function on scalars alone, and the numbers that it takes from outside.
    ///
    /// Whatever does not depend on the elements is computed outside. Each such number becomes one more component, which
    /// the function passes on, so that derivatives and `vmap` need know nothing of captures.
    pub(super) fn combiner(&self, t: &mut Tracer, is_mirrored: bool) -> Result<(Body, Vec<Id>), Mistake> {
        let (traced, len) = (&self.closure.body, self.types.len());
        let mut outside: Vec<Option<Id>> = Vec::new();
        for (_, node) in traced.nodes() {
            let operands: Option<Operands> = node.operands.iter().map(|id| outside[id.index()]).collect();
            outside.push(match (&node.op, operands) {
                (&Op::Parameter(number), _) => {
                    number.checked_sub(2 * len).map(|at| t.input(self.closure.captures[at]).id)
                }
                (op, Some(operands)) => Some(t.builder().graph.at(node.site).add(op.clone(), &operands)),
                (Op::Pointwise(_), None) if node.ty.rank() == 0 => None,
                (op, None) => {
                    let message = format!("the function given to `{}` is not arithmetic on elements", t.operation());
                    let hint =
                        "use operators, comparisons, `select` and elementary functions; split an array into a tuple";
                    return Err(t
                        .mistake(message, format!("it applies `{op}`, at {}", node.site), &[])
                        .with_hint(hint));
                }
            });
        }

        let inside = traced.nodes().filter(|(id, _)| outside[id.index()].is_none());
        let mut captured: Vec<Id> =
            inside.flat_map(|(_, node)| &node.operands).chain(traced.results()).copied().collect();
        captured.retain(|&id| outside[id.index()].is_some() && !matches!(traced[id].op, Op::Literal(_)));
        captured.sort_unstable();
        captured.dedup();

        let mut body = Graph::default();
        let mut copies = vec![None; outside.len()];
        let (earlier, later) = traced.parameters()[..2 * len].split_at(len);
        for tuple in if is_mirrored { [later, earlier] } else { [earlier, later] } {
            for &id in tuple.iter().chain(&captured) {
                copies[id.index()] = Some(body.add_parameter(traced[id].ty.clone(), traced[id].site));
            }
        }
        for (id, node) in traced.nodes() {
            if matches!(node.op, Op::Literal(_)) || outside[id.index()].is_none() && copies[id.index()].is_none() {
                let operands: Operands = node.operands.iter().filter_map(|id| copies[id.index()]).collect();
                copies[id.index()] = Some(body.at(node.site).add(node.op.clone(), &operands));
            }
        }
        body.set_results(traced.results().iter().chain(&captured).filter_map(|id| copies[id.index()]).collect());
        let arity = body.parameters().len();
        Ok((Body::new(body, arity), captured.iter().filter_map(|id| outside[id.index()]).collect()))
    }
}

/// A vector that has one element for each position of `x` along `axis`.
pub(super) fn along_axis(t: &mut Tracer, vector: Value, x: &Input, axis: usize) -> Result<Input, Mistake> {
    let vector = t.input(vector);
    if vector.shape[0] == x.shape[axis] || vector.is_padded() || x.length(axis).actual.is_some() {
        return Ok(t.fit(&vector, 0, x.length(axis)));
    }
    let message = format!("the vector given to `{}` does not fit its arrays", t.operation());
    let label = format!("axis {axis} of {x}, and {vector}: {} against {}", x.shape[axis], vector.shape[0]);
    Err(t.mistake(message, label, &[x, &vector]))
}

/// A vector that is true at its first element alone.
fn is_first(b: &mut Builder, len: usize) -> Id {
    let operands = [b.positions(&[len], 0, position_type(len)), b.full(&[len], Scalar::zero(position_type(len)))];
    b.apply(Pointwise::Eq, &operands)
}
