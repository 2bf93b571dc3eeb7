//! What the functions that are written with `Expr`s have in common: they check first, and speak for their caller.

use ndarray::Dimension;

use super::closure::Call;
use crate::{
    trace::{Element, Expr, ExprD, Input, Mistake, Tracer, Value, on_behalf_of, stand_in},
    tree::{Flat, Tree, outline, reassemble},
};

impl Call {
    /// Runs `body` on what `check` finds out about the operands, all of whose lengths must be known.
    ///
    /// After a mistake the result is a stand-in, so `body` may rely on all that `check` demands.
    pub(super) fn checked<const N: usize, Facts, Y: Tree>(
        self,
        operands: [Value; N],
        check: impl FnOnce(&Tracer, &[Input; N]) -> Result<Facts, Mistake>,
        body: impl FnOnce(Facts) -> Y,
    ) -> Y {
        let facts = self.inspect(|t| {
            operands.iter().try_for_each(|&operand| t.unpadded(operand).map(drop))?;
            let operands = operands.map(|operand| t.input(operand));
            check(t, &operands)
        });
        self.given(facts, body)
    }

    /// `body` on the outcome of a check, or a stand-in if that found a mistake.
    pub(super) fn given<Facts, Y: Tree>(self, facts: Option<Facts>, body: impl FnOnce(Facts) -> Y) -> Y {
        let Some(facts) = facts else {
            let Flat { leaves, structure } = outline::<Y>();
            return reassemble(&structure, leaves.iter().map(|ty| stand_in(ty, self.site())));
        };
        on_behalf_of(self.site(), || body(facts))
    }
}

impl<T: Element, D: Dimension> Expr<T, D> {
    /// A formula that needs no check. It knows no rank, so it is compiled once for all of them.
    #[track_caller]
    pub(super) fn formula<U: Element, E: Dimension>(self, f: impl FnOnce(ExprD<T>) -> ExprD<U>) -> Expr<U, E> {
        Call::of("").given(Some(()), |()| f(self.into_dyn()).into_dimensionality())
    }

    /// `take` with positions of any rank and no check: one that is out of range reads the nearest subarray.
    pub(super) fn take_nearest<E: Dimension>(self, axis: usize, at: Expr<i32, impl Dimension>) -> Expr<T, E> {
        Expr::record("take", |t| {
            let (x, at) = (t.input(self.value), t.input(at.value).id);
            super::gather::take(t, &x, axis, at)
        })
    }
}
