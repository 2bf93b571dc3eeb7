//! Sparse matrices. A product gathers the other operand at the entries' columns, and sums by their rows.
//!
//! The indices are checked apart from the product, which clamps or drops them. So in a loop, all the work on the
//! indices alone is done once.

use ndarray::{Axis, Dimension, Ix2, s};

use super::{DotRank, Extent, arange, check, closure::Call, shape::within_limits};
use crate::{
    graph::{Op, Scalar, Scatter},
    trace::{Expr, Expr1, Expr2, ExprD, Input, Mistake, Number, Tracer},
    tree::{Coo, Csr, Tree},
};

impl<T: Number> Coo<Expr1<T>> {
    /// The product with a dense vector or matrix. For many of them, [`to_csr`](Self::to_csr) pays.
    #[track_caller]
    pub fn dot<E: DotRank<Ix2>>(self, x: Expr<T, E>) -> Expr<T, E> {
        self.entries(Call::of("dot"), |entries| entries.dot(x))
    }

    /// The main diagonal.
    #[track_caller]
    pub fn diag(self) -> Expr1<T> {
        self.entries(Call::of("diag"), Entries::diag)
    }

    /// The transpose, which moves nothing.
    #[must_use]
    pub fn t(self) -> Self {
        Coo::new((self.shape.1, self.shape.0), self.columns, self.rows, self.values)
    }

    /// The same matrix, with its entries sorted by row. Those of one row keep their order.
    #[track_caller]
    pub fn to_csr(self) -> Csr<Expr1<T>> {
        self.entries(Call::of("to_csr"), |Entries { coo, .. }| {
            let order = coo.rows.argsort(Axis(0));
            let rows: Expr1<i32> = coo.rows.take_nearest(0, order);
            let row_starts = rows.searchsorted(arange(coo.shape.0.saturating_add(1)));
            Csr::new(coo.shape, row_starts, coo.columns.take_nearest(0, order), coo.values.take_nearest(0, order))
        })
    }

    /// The same matrix with all its zeros.
    #[track_caller]
    pub fn to_dense(self) -> Expr2<T> {
        self.entries(Call::of("to_dense"), |Entries { coo, .. }| {
            let width = Extent::from(coo.shape.1).cast::<i64>();
            let places = coo.rows.cast::<i64>() * width + coo.columns.cast::<i64>();
            sum_into(coo.shape.0.saturating_mul(coo.shape.1), places, coo.values, false).reshape(coo.shape)
        })
    }

    /// `f` of the entries, but a fault if one lies outside the matrix.
    fn entries<Y: Tree>(self, call: Call, f: impl FnOnce(Entries<T>) -> Y) -> Y {
        let Coo { shape, rows, columns, values } = self;
        let lengths = |t: &Tracer, [rows, columns, values]: &[Input; 3]| {
            [("row", rows), ("column", columns)].into_iter().try_for_each(|list| one_for_each(t, list, values))
        };
        call.checked([rows.value, columns.value, values.value], lengths, |()| {
            let y = f(Entries { call, coo: self, are_sorted: false });
            inside(inside(y, rows, shape.0, "row"), columns, shape.1, "column")
        })
    }
}

impl<T: Number> Csr<Expr1<T>> {
    /// The product with a dense vector or matrix.
    #[track_caller]
    pub fn dot<E: DotRank<Ix2>>(self, x: Expr<T, E>) -> Expr<T, E> {
        self.entries(Call::of("dot"), |entries| entries.dot(x))
    }

    /// The main diagonal.
    #[track_caller]
    pub fn diag(self) -> Expr1<T> {
        self.entries(Call::of("diag"), Entries::diag)
    }

    /// The same matrix, with the row of each entry.
    #[track_caller]
    pub fn to_coo(self) -> Coo<Expr1<T>> {
        self.entries(Call::of("to_coo"), |entries| entries.coo)
    }

    /// `f` of the entries, but a fault if the rows do not divide them, or one lies outside the matrix.
    fn entries<Y: Tree>(self, call: Call, f: impl FnOnce(Entries<T>) -> Y) -> Y {
        let Csr { shape, row_starts, columns, values } = self;
        let lengths = |t: &Tracer, [starts, columns, values]: &[Input; 3]| {
            if starts.shape[0].checked_sub(1) != Some(shape.0) {
                let label = format!("{starts} for {} rows", shape.0);
                return Err(t.mistake("a sparse matrix needs the start of each row, and the end", label, &[starts]));
            }
            one_for_each(t, ("column", columns), values).map(|()| values.shape[0])
        };
        call.checked([row_starts.value, columns.value, values.value], lengths, |len| {
            // An entry's row is the number of later rows that have begun.
            let (starts, ends) = (row_starts.slice(s![..-1]), row_starts.slice(s![1..]));
            let rows = sum_into(len, ends, ends.full_like(1), false).cumsum(Axis(0));
            let y = f(Entries { call, coo: Coo::new(shape, rows, columns, values), are_sorted: true });

            let count = values.extent(Axis(0)).cast::<i64>();
            let spans_all = row_starts.slice(s![0]).eq(0) & row_starts.slice(s![-1]).cast::<i64>().eq(count);
            let message = "the row starts of a sparse matrix do not rise from 0 to the number of its entries";
            inside(check(y, spans_all & starts.le(ends).all(), message), columns, shape.1, "column")
        })
    }
}

/// The entries of a matrix, during one call.
struct Entries<T> {
    call: Call,
    coo: Coo<Expr1<T>>,
    are_sorted: bool,
}

impl<T: Number> Entries<T> {
    fn dot<E: Dimension>(self, x: Expr<T, E>) -> Expr<T, E> {
        let Coo { shape: (height, width), rows, columns, values } = self.coo;
        let fits = |t: &Tracer, [x]: &[Input; 1]| {
            if x.shape[0] == width {
                return Ok(x.rank());
            }
            let label = format!("a sparse [{height}, {width}] times {x}: {width} against {}", x.shape[0]);
            Err(t.mistake("the inner extents of `dot` differ", label, &[x]))
        };
        self.call.checked([x.value], fits, |rank| {
            let values = if rank == 1 { values.into_dyn() } else { values.insert_axis(Axis(1)).into_dyn() };
            let factors: ExprD<T> = x.take_nearest(0, columns);
            sum_into(height, rows, values * factors, self.are_sorted).into_dimensionality()
        })
    }

    fn diag(self) -> Expr1<T> {
        let Coo { shape, rows, columns, values } = self.coo;
        sum_into(shape.0.min(shape.1), rows, rows.eq(columns).select(values, T::default()), self.are_sorted)
    }
}

fn one_for_each(t: &Tracer, (name, indices): (&str, &Input), values: &Input) -> Result<(), Mistake> {
    if indices.shape == values.shape {
        return Ok(());
    }
    let message = format!("a sparse matrix needs one {name} for each value");
    Err(t.mistake(message, format!("{indices} against {values}"), &[indices, values]))
}

/// `y`, but a fault unless all of `indices` are in `0..len`.
fn inside<Y: Tree>(y: Y, indices: Expr1<i32>, len: usize, name: &str) -> Y {
    let are_inside = Expr1::<bool>::record("dot", |t| {
        let indices = t.input(indices.value).id;
        Ok(t.builder().in_range(indices, len))
    });
    check(y, are_inside.all(), &format!("the {name} of an entry of a sparse matrix is not in `0..{len}`"))
}

/// Row `k` of `len` is the sum of the rows whose place is `k`. A row with any other place is dropped.
fn sum_into<T: Number, I: Number, D: Dimension>(
    len: usize,
    places: Expr1<I>,
    rows: Expr<T, D>,
    is_sorted: bool,
) -> Expr<T, D> {
    Expr::record("dot", |t| {
        let (places, rows) = (t.input(places.value), t.input(rows.value));
        let shape = [&[len], rows.shape.get(1..).unwrap_or_default()].concat();
        within_limits(t, &shape)?;
        let zeros = t.builder().full(&shape, Scalar::zero(T::DTYPE));
        t.add(Op::Scatter(Scatter { is_sorted, ..Scatter::sum(0) }), &[zeros, places.id, rows.id])
    })
}
