//! Dense linear algebra, over the last two axes of an array.
//!
//! Each algorithm is written for one matrix, and `vmap` makes it one for a batch. It has up to three levels:
//!
//! | rows | how |
//! | --- | --- |
//! | up to [`BLOCK`](blocks::BLOCK) | straight-line code, which fusion unrolls into one kernel |
//! | up to a panel | a loop, whose step finishes a block or a column and updates the rest of the panel |
//! | more | panel after panel, with a matrix product to update all the rest |
//!
//! Derivatives come from the defining equations, not from the steps.

mod blocks;
mod cholesky;
mod lu;
mod norms;
mod parts;
mod products;
mod qr;
mod triangular;

use ndarray::{Axis, Dimension, RemoveAxis};

pub use self::{norms::MatrixNorm, triangular::Triangle};
use super::{RemoveAxes, closure::Call, vmap};
use crate::{
    trace::{Expr, Expr2, ExprD, Float, Input, Mistake, Tracer},
    tree::Tree,
};

impl<T: Float, D: RemoveAxis + RemoveAxes<2>> Expr<T, D> {
    /// The `x` with `self.dot(x) == b`, by elimination with partial pivoting; all NaN if `self` is singular.
    ///
    /// `b` holds vectors if it has one axis less than `self`, and otherwise matrices. The other axes broadcast.
    /// A matrix is singular if a pivot is zero, or is nothing but the rounding error of the terms that it is left from.
    #[track_caller]
    pub fn solve<E: Dimension>(self, b: Expr<T, E>) -> Expr<T, E> {
        self.system(Call::of("solve"), b, square, &lu::solve)
    }

    /// As [`solve`](Self::solve), reading only one triangle of `self`. A zero on its diagonal gives infinity or NaN.
    #[track_caller]
    pub fn solve_triangular<E: Dimension>(self, b: Expr<T, E>, triangle: Triangle) -> Expr<T, E> {
        self.system(Call::of("solve_triangular"), b, square, &|a, b| triangular::solve(a, b, triangle))
    }

    /// The `x` that minimises the norm of `self.dot(x) - b`, by QR; the shortest one, if `self` is wider than tall.
    ///
    /// It is all NaN unless `self` has full rank, as far as rounding lets that be told. `b` is as in [`solve`](Self::solve).
    #[track_caller]
    pub fn least_squares<E: Dimension>(self, b: Expr<T, E>) -> Expr<T, E> {
        self.system(Call::of("least_squares"), b, matrices, &qr::least_squares)
    }

    /// The inverse; all NaN if `self` is singular. [`solve`](Self::solve) is quicker and more accurate than a product with it.
    #[track_caller]
    pub fn inv(self) -> Self {
        self.each(Call::of("inv"), square, |a| [lu::inverse(a).into_dyn()], |[inverse]| inverse.into_dimensionality())
    }

    /// The determinant. That of a singular matrix is 0, and its derivative is NaN.
    #[track_caller]
    pub fn det(self) -> Expr<T, <D as RemoveAxes<2>>::Remaining> {
        self.each(Call::of("det"), square, |a| [lu::det(a).into_dyn()], |[det]| det.into_dimensionality())
    }

    /// The sign of the determinant and the logarithm of its magnitude: 0 and minus infinity if `self` is singular.
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "it is two arrays with one element a matrix")]
    pub fn sln_det(self) -> (Expr<T, <D as RemoveAxes<2>>::Remaining>, Expr<T, <D as RemoveAxes<2>>::Remaining>) {
        let both = |a| lu::sln_det(a).map(Expr::into_dyn);
        self.each(Call::of("sln_det"), square, both, |both| both.map(Expr::into_dimensionality).into())
    }

    /// The lower triangular `l` with `l.dot(l.t()) == self`, and a positive diagonal.
    ///
    /// Unless `self` is positive definite, the diagonal is NaN from the first pivot on that is not positive.
    /// It factors the mean of `self` and its transpose, so the gradient is symmetric.
    #[track_caller]
    pub fn cholesky(self) -> Self {
        self.each(Call::of("cholesky"), square, |a| [cholesky::factor(a).into_dyn()], |[l]| l.into_dimensionality())
    }

    /// `(rows, l, u)` with `l.dot(u) == self.take(Axis(0), rows)`, for a square matrix, by partial pivoting.
    ///
    /// `l` is lower triangular with ones on its diagonal, and `u` upper. If `self` is singular, that of `u` has a zero.
    #[track_caller]
    pub fn lu(self) -> (Expr<i32, <D as Dimension>::Smaller>, Self, Self) {
        self.each(Call::of("lu"), square, lu::factor, |[rows, l, u]| {
            (rows.cast::<i32>().into_dimensionality(), l.into_dimensionality(), u.into_dimensionality())
        })
    }

    /// `(q, r)` with `q.dot(r) == self`, by Householder reflections, in their reduced form.
    ///
    /// `q` has orthonormal columns, and `r` is upper triangular with no negative number on its diagonal.
    /// The derivative is finite only if there is no zero there.
    #[track_caller]
    pub fn qr(self) -> (Self, Self) {
        let both = |a| qr::factor(a).map(Expr::into_dyn);
        self.each(Call::of("qr"), matrices, both, |both| both.map(Expr::into_dimensionality).into())
    }

    /// Applies `f` to each matrix, and has `typed` give the stacked results their ranks.
    fn each<const N: usize, Y: Tree>(
        self,
        call: Call,
        demand: Demand,
        f: impl Fn(Expr2<T>) -> [ExprD<T>; N],
        typed: impl FnOnce([ExprD<T>; N]) -> Y,
    ) -> Y {
        call.checked([self.value], |t, [a]| demand(t, a), |()| typed(batched([self.into_dyn()], &|[a]| f(a))))
    }

    fn system<E: Dimension>(self, call: Call, b: Expr<T, E>, demand: Demand, solver: Solver<T>) -> Expr<T, E> {
        let check = |t: &Tracer, [a, b]: &[Input; 2]| demand(t, a).and_then(|()| column_axis(t, a, b));
        call.checked([self.value, b.value], check, |column| {
            let b = column.map_or(b.into_dyn(), |axis| b.into_dyn().insert_axis(axis));
            let [x] = batched([self.into_dyn(), b], &|[a, b]| [solver(a, b).into_dyn()]);
            column.map_or(x, |axis| x.index_axis(axis, 0)).into_dimensionality()
        })
    }
}

/// What an operation asks of the shape of its matrices.
type Demand = fn(&Tracer, &Input) -> Result<(), Mistake>;
/// Gives the `x` with `a.dot(x) == b`, in some sense, of `a` and `b`.
type Solver<'a, T> = &'a dyn Fn(Expr2<T>, Expr2<T>) -> Expr2<T>;

fn matrices(t: &Tracer, a: &Input) -> Result<(), Mistake> {
    if a.rank() >= 2 {
        return Ok(());
    }
    Err(t.mistake(format!("`{}` needs a matrix", t.operation()), format!("on {a}"), &[a]))
}

fn square(t: &Tracer, a: &Input) -> Result<(), Mistake> {
    match a.shape[..] {
        [.., rows, columns] if rows == columns => Ok(()),
        _ => Err(t.mistake(format!("`{}` needs a square matrix", t.operation()), format!("on {a}"), &[a])),
    }
}

/// Checks the right side of a system. If it holds vectors, this is the new axis that makes them columns.
fn column_axis(t: &Tracer, a: &Input, b: &Input) -> Result<Option<Axis>, Mistake> {
    let refusal = |problem: &str, detail: String| {
        let message = format!("the two sides of `{}` {problem}", t.operation());
        let hint = "the right side holds vectors if it has one axis less than the left, and otherwise matrices";
        Err(t.mistake(message, format!("{a} and {b}: {detail}"), &[a, b]).with_hint(hint))
    };
    if b.rank() + 1 < a.rank() {
        return refusal("differ too much in rank", format!("{} axes against {}", a.rank(), b.rank()));
    }
    let are_vectors = b.rank() < a.rank();
    let (ours, theirs) = (a.shape.split_at(a.rank() - 2), b.shape.split_at(b.rank() + usize::from(are_vectors) - 2));
    if ours.1[0] != theirs.1[0] {
        return refusal("differ in their number of rows", format!("{} rows against {}", ours.1[0], theirs.1[0]));
    }
    match ours.0.iter().rev().zip(theirs.0.iter().rev()).find(|&(&m, &n)| m != n && m != 1 && n != 1) {
        Some((m, n)) => refusal("have batches that do not broadcast", format!("{m} against {n}")),
        None => Ok(are_vectors.then_some(Axis(b.rank()))),
    }
}

/// `f` on matching matrices of arrays whose other axes broadcast. Work on a matrix that is repeated is done once.
fn batched<T: Float, const M: usize, const N: usize>(
    arrays: [ExprD<T>; M],
    f: &dyn Fn([Expr2<T>; M]) -> [ExprD<T>; N],
) -> [ExprD<T>; N] {
    let rank = arrays.iter().map(|x| x.ndim()).fold(2, usize::max);
    if rank == 2 {
        return f(arrays.map(Expr::into_dimensionality));
    }
    let lens = arrays.map(|x| (x.ndim() == rank).then(|| x.len_of(Axis(0))));
    let len = lens.into_iter().flatten().find(|&len| len != 1).unwrap_or(1);
    let mapped: Vec<_> = (0..M).filter(|&k| lens[k] == Some(len)).map(|k| arrays[k]).collect();
    vmap(mapped, |rows| {
        let mut rows = rows.into_iter();
        let row = |k: usize| match lens[k] {
            Some(own) if own == len => rows.next().expect("each mapped array has a row"),
            Some(_) => arrays[k].index_axis(Axis(0), 0),
            None => arrays[k],
        };
        batched(std::array::from_fn(row), f)
    })
}
