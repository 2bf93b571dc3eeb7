//! Scans, reductions by any associative function, and sorts.
//!
//! A scan of several arrays is one node for each *component*, all with the same operands. So every pass sees ordinary
//! nodes with one result, and only `lower` joins them. No scan needs an identity, since every prefix has an element.

use super::{
    ArrayType, Body, Broken, Builder, DType, Graph, Id, Op, Operands, PadMode, Pointwise, Range, Ranges, Shape, View,
    types::require,
};

/// One component of the running results of a function along an axis, which is not empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    /// The function.
    pub combiner: Combiner,
    /// The axis that it runs along.
    pub axis: usize,
    /// The operand whose running results these are.
    pub component: usize,
    /// Whether only the last is kept, which removes the axis.
    pub is_total: bool,
}

/// An associative function of two tuples of elements, the earlier first. It need not commute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Combiner {
    /// An operation on one component.
    Pointwise(Pointwise),
    /// A graph of scalars, from both tuples to one.
    Function(Body),
    /// The recurrence `y[i] = a[i] · y[i - 1] + b[i]` on vectors of this length, which is the derivative of a scan.
    ///
    /// The components are those of `b`, then the rows of `a`. A zero in `a` stops even a NaN.
    Affine(usize),
    /// Another, which starts afresh where one more component, a `bool`, is true.
    Segmented(Box<Combiner>),
}

/// All the components of a scan at once, with the work that produces them: a token for its [`Op::Output`]s.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scanner {
    /// A graph of scalars, from an element of each operand to the components. An operand of rank 0 is repeated.
    pub elements: Body,
    /// The combiner, as a lowered graph of scalars.
    pub combine: Body,
    /// The shape of each component.
    pub shape: Shape,
    /// As [`Scan::axis`].
    pub axis: usize,
    /// As [`Scan::is_total`].
    pub is_total: bool,
}

/// A stable, ascending sort of each lane along an axis. The two zeros tie, and every NaN is last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    /// The axis that is sorted.
    pub axis: usize,
    /// Whether it gives, as `i32`, where each element was rather than the element.
    pub gives_positions: bool,
}

impl Scan {
    pub(super) fn infer(&self, operands: &[&ArrayType]) -> Result<ArrayType, Broken> {
        require(operands.len() == self.combiner.components(), "a scan has an operand for each component")?;
        let mut ty = (*operands.get(self.component).ok_or("a scan gives one of its components")?).clone();
        require(operands.iter().all(|x| x.shape == ty.shape), "a scan's operands share their shape")?;
        require(ty.shape.get(self.axis).is_some_and(|&len| len > 0), "a scanned axis has an element")?;
        if self.is_total {
            ty.shape.remove(self.axis);
        }
        Ok(ty)
    }
}

impl Sort {
    pub(super) fn infer(self, x: &ArrayType) -> Result<ArrayType, Broken> {
        let len = *x.shape.get(self.axis).ok_or("a sort runs along an axis that the array has")?;
        require(i32::try_from(len).is_ok(), "a position fits in `i32`")?;
        Ok(ArrayType::new(if self.gives_positions { DType::I32 } else { x.dtype }, &x.shape))
    }
}

impl Combiner {
    /// The sum.
    pub const ADD: Combiner = Combiner::Pointwise(Pointwise::Add);

    /// The length of its tuples.
    pub fn components(&self) -> usize {
        match self {
            Combiner::Pointwise(_) => 1,
            Combiner::Function(body) => body.results().len(),
            Combiner::Affine(len) => len + len * len,
            Combiner::Segmented(inner) => inner.components() + 1,
        }
    }

    /// The same kind of combiner, with another body in place of the one that it may hold.
    pub fn map_body(&self, map: impl FnOnce(&Body) -> Body) -> Combiner {
        match self {
            Combiner::Function(body) => Combiner::Function(map(body)),
            Combiner::Segmented(inner) => Combiner::Segmented(inner.map_body(map).into()),
            other => other.clone(),
        }
    }

    /// The same function, by name if it is one operation on its two arguments.
    pub fn simplified(self) -> Combiner {
        if let Combiner::Function(body) = &self
            && let &[result] = body.results()
            && let Op::Pointwise(op) = body[result].op
            && body[result].operands[..] == *body.parameters()
        {
            return Combiner::Pointwise(op);
        }
        self
    }

    /// The graph that it holds, if any.
    pub fn body(&self) -> Option<&Body> {
        match self {
            Combiner::Function(body) => Some(body),
            Combiner::Segmented(inner) => inner.body(),
            _ => None,
        }
    }

    /// The function on matching elements of arrays of one shape.
    pub fn apply(&self, b: &mut Builder, earlier: &[Id], later: &[Id]) -> Vec<Id> {
        match *self {
            Combiner::Pointwise(op) => vec![b.apply(op, &[earlier[0], later[0]])],
            Combiner::Function(ref body) => {
                b.on_elements(body, &[earlier, later].concat(), &b.ty(later[0]).shape.clone())
            }
            Combiner::Affine(len) => {
                let row = |row: usize| &later[len + row * len..][..len];
                let offsets = (0..len).map(|at| (row(at), earlier[..len].to_vec(), Some(later[at])));
                let column = |column: usize| earlier[len + column..].iter().step_by(len).copied().collect();
                let entries = (0..len * len).map(|at| (row(at / len), column(at % len), None));
                offsets.chain(entries).map(|(row, column, offset)| dot(b, row, &column, offset)).collect()
            }
            Combiner::Segmented(ref inner) => {
                let flag = inner.components();
                let joined = inner.apply(b, &earlier[..flag], &later[..flag]);
                let restart = |(&alone, joined)| b.apply(Pointwise::Select, &[later[flag], alone, joined]);
                let mut results: Vec<Id> = later.iter().zip(joined).map(restart).collect();
                results.push(b.apply(Pointwise::Or, &[earlier[flag], later[flag]]));
                results
            }
        }
    }
}

/// `row · column + offset`.
fn dot(b: &mut Builder, row: &[Id], column: &[Id], offset: Option<Id>) -> Id {
    let products: Vec<Id> = row.iter().zip(column).map(|(&a, &x)| b.apply(Pointwise::MulOrZero, &[a, x])).collect();
    products.into_iter().chain(offset).reduce(|sum, term| b.apply(Pointwise::Add, &[sum, term])).expect("a term")
}

impl Builder<'_> {
    /// A graph of scalars, on matching elements of arrays of this shape.
    pub fn on_elements(&mut self, function: &Graph, arrays: &[Id], shape: &[usize]) -> Vec<Id> {
        let mut copies: Vec<Id> = Vec::new();
        for (_, node) in function.nodes() {
            let operands: Operands = node.operands.iter().map(|id| copies[id.index()]).collect();
            copies.push(match node.op {
                Op::Parameter(number) => arrays[number],
                Op::Literal(value) => self.full(shape, value),
                _ => self.graph.at(node.site).add(node.op.clone(), &operands),
            });
        }
        function.results().iter().map(|id| copies[id.index()]).collect()
    }

    /// Each prefix of `arrays` along `axis`, its last element included, joined by `combiner`.
    pub fn scan(&mut self, combiner: &Combiner, arrays: &[Id], axis: usize) -> Vec<Id> {
        if self.ty(arrays[0]).shape[axis] < 2 {
            arrays.to_vec()
        } else {
            self.components(combiner, arrays, axis, false)
        }
    }

    /// All of `arrays` along `axis`, which is not empty, joined by `combiner`.
    pub fn total(&mut self, combiner: &Combiner, arrays: &[Id], axis: usize) -> Vec<Id> {
        self.components(combiner, arrays, axis, true)
    }

    fn components(&mut self, combiner: &Combiner, arrays: &[Id], axis: usize, is_total: bool) -> Vec<Id> {
        let scan = |component| Op::Scan(Scan { combiner: combiner.clone(), axis, component, is_total });
        (0..arrays.len()).map(|component| self.add(scan(component), arrays)).collect()
    }

    /// The running sums of `x` along `axis`.
    pub fn cumsum(&mut self, x: Id, axis: usize) -> Id {
        self.scan(&Combiner::ADD, &[x], axis)[0]
    }

    /// What [`scan`](Self::scan) gives, as a balanced tree of pointwise operations on slices.
    pub fn pairwise_scan(&mut self, combiner: &Combiner, arrays: &[Id], axis: usize) -> Vec<Id> {
        let shape = self.ty(arrays[0]).shape.clone();
        let len = shape[axis];
        if len < 2 {
            return arrays.to_vec();
        }
        let every_other = |start, len| Range { start: if len == 0 { 0 } else { start }, len, step: 2 };
        let (odd, even) = (every_other(1, len / 2), every_other(2, (len - 1) / 2));
        let parts = |b: &mut Self, arrays: &[Id], range| -> Vec<Id> {
            arrays.iter().map(|&x| b.slice_axis(x, axis, range)).collect()
        };

        let (firsts, seconds) = (parts(self, arrays, every_other(0, odd.len)), parts(self, arrays, odd));
        let pairs = combiner.apply(self, &firsts, &seconds);
        let at_odd = self.pairwise_scan(combiner, &pairs, axis);
        let (before, own) = (parts(self, &at_odd, Range::new(0, even.len)), parts(self, arrays, even));
        let at_even = combiner.apply(self, &before, &own);
        let interleave = |component: usize| {
            let half = self.add(Op::Update(along(&shape, axis, odd)), &[arrays[component], at_odd[component]]);
            self.add(Op::Update(along(&shape, axis, even)), &[half, at_even[component]])
        };
        (0..arrays.len()).map(interleave).collect()
    }

    /// Each lane of `x` along `axis`, in order.
    pub fn sort(&mut self, x: Id, axis: usize) -> Id {
        if self.ty(x).shape[axis] < 2 { x } else { self.add(Op::Sort(Sort { axis, gives_positions: false }), &[x]) }
    }

    /// The positions that sort each lane of `x` along `axis`.
    pub fn argsort(&mut self, x: Id, axis: usize) -> Id {
        self.add(Op::Sort(Sort { axis, gives_positions: true }), &[x])
    }

    /// The part of `x` that `range` names along one axis.
    pub fn slice_axis(&mut self, x: Id, axis: usize, range: Range) -> Id {
        self.add(Op::View(View::Slice(along(&self.ty(x).shape, axis, range))), &[x])
    }

    /// `x` with one axis reversed.
    pub fn flip(&mut self, x: Id, axis: usize) -> Id {
        match self.ty(x).shape[axis] {
            0 | 1 => x,
            len => self.slice_axis(x, axis, Range { start: len - 1, len, step: -1 }),
        }
    }

    /// `x` moved one place along `axis`, which is not empty. The first element stays too.
    pub fn delay(&mut self, x: Id, axis: usize) -> Id {
        let len = self.ty(x).shape[axis];
        let padded = self.add(Op::View(View::Pad { axis, before: 1, after: 0, mode: PadMode::Edge }), &[x]);
        self.slice_axis(padded, axis, Range::new(0, len))
    }

    /// The last subarray of `x` along `axis`, which is not empty.
    pub fn last(&mut self, x: Id, axis: usize) -> Id {
        let mut shape = self.ty(x).shape.clone();
        let part = self.slice_axis(x, axis, Range::new(shape.remove(axis) - 1, 1));
        self.reshape(part, &shape)
    }
}

/// The ranges that name `range` along one axis of an array, and all of the others.
pub fn along(shape: &[usize], axis: usize, range: Range) -> Ranges {
    shape.iter().enumerate().map(|(other, &len)| if other == axis { range } else { Range::new(0, len) }).collect()
}
