//! The named operations on matching elements, apart from those that `Real` declares.

use ndarray::{DimMax, Dimension};

use super::broadcast::together;
use crate::{
    graph::{Builder, Id, Pointwise},
    trace::{Element, Expr, Float, Integer, Max, Number, Operand},
};

/// Methods whose second operand broadcasts. Each row gives the nodes that it makes of two operands of one shape.
macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident -> $out:ty = $build:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<R: Operand<T>>(self, other: R) -> Expr<$out, Max<D, R::Dim>> where D: DimMax<R::Dim> {
            let operands = [self.value, R::to_value(other)];
            Expr::record(stringify!($name), |t| {
                let operands = together(t, operands)?;
                Ok($build(&mut t.builder(), [operands[0], operands[1]]))
            })
        }
    )*};
}

fn primitive(op: Pointwise) -> impl Fn(&mut Builder, [Id; 2]) -> Id {
    move |builder, operands| builder.apply(op, &operands)
}

fn mirrored(op: Pointwise) -> impl Fn(&mut Builder, [Id; 2]) -> Id {
    move |builder, [left, right]| builder.apply(op, &[right, left])
}

impl<T: Element, D: Dimension> Expr<T, D> {
    binary! {
        /// Which elements are equal to `other`'s. NaN equals nothing.
        eq -> bool = primitive(Pointwise::Eq);
        /// Which elements are not equal to `other`'s.
        ne -> bool = primitive(Pointwise::Ne);
        /// Which elements are less than `other`'s.
        lt -> bool = primitive(Pointwise::Lt);
        /// Which elements are at most `other`'s.
        le -> bool = primitive(Pointwise::Le);
        /// Which elements are greater than `other`'s.
        gt -> bool = mirrored(Pointwise::Lt);
        /// Which elements are at least `other`'s.
        ge -> bool = mirrored(Pointwise::Le);
    }

    /// Converts each element as `as` does: floats saturate, and NaN becomes 0. `true` is 1.
    #[track_caller]
    pub fn cast<U: Number>(self) -> Expr<U, D> {
        if T::DTYPE == U::DTYPE {
            return Expr::from_value(self.value);
        }
        Expr::pointwise("cast", Pointwise::Cast(U::DTYPE), [self.value])
    }
}

impl<D: Dimension> Expr<bool, D> {
    /// `then` where this mask is true, else `otherwise`: NumPy's `where`. Both sides are computed.
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "it is the rank of three arrays broadcast together")]
    pub fn select<T: Element, A: Operand<T>, B: Operand<T>>(
        self,
        then: A,
        otherwise: B,
    ) -> Expr<T, Max<D, Max<A::Dim, B::Dim>>>
    where
        A::Dim: DimMax<B::Dim>,
        D: DimMax<Max<A::Dim, B::Dim>>,
    {
        Expr::pointwise("select", Pointwise::Select, [self.value, A::to_value(then), B::to_value(otherwise)])
    }
}

impl<T: Number, D: Dimension> Expr<T, D> {
    binary! {
        /// The greater of each pair; NaN if either is.
        maximum -> T = primitive(Pointwise::Maximum);
        /// The lesser of each pair; NaN if either is.
        minimum -> T = primitive(Pointwise::Minimum);
        /// The quotient that leaves a remainder of at least 0. For integers, 0 where the divisor is.
        div_euclid -> T = div_euclid;
        /// The remainder that is at least 0. For integers, 0 where the divisor is.
        rem_euclid -> T = rem_euclid;
        /// The quotient, rounded down: Python's `//`. For integers, 0 where the divisor is.
        div_floor -> T = div_floor;
        /// The remainder that has the divisor's sign: Python's `%`. For integers, 0 where the divisor is.
        rem_floor -> T = rem_floor;
    }

    /// The magnitude. That of a signed integer's `MIN` wraps to `MIN`.
    #[track_caller]
    pub fn abs(self) -> Self {
        Expr::pointwise("abs", Pointwise::Abs, [self.value])
    }

    /// As the standard library's: for floats 1 at `0.0` and -1 at `-0.0`, for integers 0 at 0.
    #[track_caller]
    pub fn signum(self) -> Self {
        Expr::pointwise("signum", Pointwise::Signum, [self.value])
    }

    /// `self.maximum(min).minimum(max)`, with bounds that broadcast to this shape.
    #[track_caller]
    pub fn clamp(self, min: impl Operand<T>, max: impl Operand<T>) -> Self {
        let raised = self.pointwise_onto("clamp", Pointwise::Maximum, &[Operand::to_value(min)]);
        raised.pointwise_onto("clamp", Pointwise::Minimum, &[Operand::to_value(max)])
    }
}

fn div_euclid(b: &mut Builder, [dividend, divisor]: [Id; 2]) -> Id {
    let mut quotient = b.apply(Pointwise::Div, &[dividend, divisor]);
    if b.ty(quotient).dtype.is_float() {
        quotient = b.apply(Pointwise::Trunc, &[quotient]);
    }
    let sign = b.apply(Pointwise::Signum, &[divisor]);
    let adjusted = b.apply(Pointwise::Sub, &[quotient, sign]);
    where_remainder_is_negative(b, [dividend, divisor], adjusted, quotient)
}

fn rem_euclid(b: &mut Builder, [dividend, divisor]: [Id; 2]) -> Id {
    let remainder = b.apply(Pointwise::Rem, &[dividend, divisor]);
    let magnitude = b.apply(Pointwise::Abs, &[divisor]);
    let adjusted = b.apply(Pointwise::Add, &[remainder, magnitude]);
    where_remainder_is_negative(b, [dividend, divisor], adjusted, remainder)
}

fn where_remainder_is_negative(b: &mut Builder, division: [Id; 2], then: Id, otherwise: Id) -> Id {
    let dtype = b.ty(then).dtype;
    if !dtype.is_float() && !dtype.is_signed() {
        return otherwise;
    }
    let (remainder, zero) = (b.apply(Pointwise::Rem, &division), b.full_like(then, 0.0));
    let is_negative = b.apply(Pointwise::Lt, &[remainder, zero]);
    b.apply(Pointwise::Select, &[is_negative, then, otherwise])
}

fn div_floor(b: &mut Builder, division @ [dividend, divisor]: [Id; 2]) -> Id {
    let mut quotient = b.apply(Pointwise::Div, &division);
    if b.ty(quotient).dtype.is_float() {
        // A quotient may round up to a whole number that it is short of. Without the remainder it is nearly whole.
        let remainder = b.apply(Pointwise::Rem, &division);
        let multiple = b.apply(Pointwise::Sub, &[dividend, remainder]);
        let nearly = b.apply(Pointwise::Div, &[multiple, divisor]);
        let whole = [b.apply(Pointwise::Round, &[nearly]), quotient];
        let choice = [b.apply(Pointwise::Eq, &[remainder, remainder]), b.apply(Pointwise::Copysign, &whole), quotient];
        quotient = b.apply(Pointwise::Select, &choice);
    }
    let terms = [quotient, b.full_like(quotient, 1.0)];
    let choice = [truncates_up(b, division), b.apply(Pointwise::Sub, &terms), quotient];
    b.apply(Pointwise::Select, &choice)
}

fn rem_floor(b: &mut Builder, division @ [_, divisor]: [Id; 2]) -> Id {
    let remainder = b.apply(Pointwise::Rem, &division);
    let choice = [truncates_up(b, division), b.apply(Pointwise::Add, &[remainder, divisor]), remainder];
    let floored = b.apply(Pointwise::Select, &choice);
    if !b.ty(floored).dtype.is_float() {
        return floored;
    }
    // A zero takes the divisor's sign too, but keeps its derivative.
    let zero = b.full_like(floored, 0.0);
    let signed = b.apply(Pointwise::Copysign, &[floored, divisor]);
    let choice =
        [b.apply(Pointwise::Eq, &[floored, zero]), b.apply(Pointwise::WithSlopeOf, &[signed, floored]), floored];
    b.apply(Pointwise::Select, &choice)
}

/// Where a division leaves a remainder whose sign is not the divisor's.
fn truncates_up(b: &mut Builder, division @ [_, divisor]: [Id; 2]) -> Id {
    let (remainder, zero) = (b.apply(Pointwise::Rem, &division), b.full_like(divisor, 0.0));
    let sides = [[divisor, zero], [zero, remainder], [remainder, zero]].map(|pair| b.apply(Pointwise::Lt, &pair));
    b.apply(Pointwise::Select, &sides)
}

impl<T: Integer, D: Dimension> Expr<T, D> {
    /// A whole power, by multiplication, which wraps.
    #[track_caller]
    pub fn pow(self, n: u32) -> Self {
        self.power("pow", n.into())
    }
}

impl<T: Number, D: Dimension> Expr<T, D> {
    #[track_caller]
    fn power(self, operation: &'static str, n: i64) -> Self {
        Expr::record(operation, |t| {
            let x = t.input(self.value);
            let power = powi(&mut t.builder(), x.id, n);
            Ok(t.with_lengths(power, &x.lengths()))
        })
    }
}

impl<T: Float, D: Dimension> Expr<T, D> {
    binary! {
        /// `ln(exp(x) + exp(y))` of each pair, without overflow.
        ln_add_exp -> T = ln_add_exp;
        /// Each element to the power of `other`'s.
        powf -> T = primitive(Pointwise::Pow);
        /// The angle of each point whose `y` is this array's element and whose `x` is `other`'s.
        atan2 -> T = primitive(Pointwise::Atan2);
        /// `sqrt(x * x + y * y)` of each pair, without overflow.
        hypot -> T = primitive(Pointwise::Hypot);
        /// Each element's magnitude with the sign of `other`'s.
        copysign -> T = primitive(Pointwise::Copysign);
    }

    /// `1 / x`.
    #[track_caller]
    pub fn recip(self) -> Self {
        self.powi(-1)
    }

    /// A whole power, by multiplication.
    #[track_caller]
    pub fn powi(self, n: i32) -> Self {
        self.power("powi", n.into())
    }

    /// `self * a + b` with one rounding, with operands that broadcast to this shape.
    #[track_caller]
    pub fn mul_add(self, a: impl Operand<T>, b: impl Operand<T>) -> Self {
        self.pointwise_onto("mul_add", Pointwise::Fma, &[Operand::to_value(a), Operand::to_value(b)])
    }

    /// The error function.
    #[track_caller]
    pub fn erf(self) -> Self {
        Expr::pointwise("erf", Pointwise::Erf, [self.value])
    }

    /// `1 / (1 + exp(-x))`.
    #[track_caller]
    pub fn sigmoid(self) -> Self {
        Expr::pointwise("sigmoid", Pointwise::Sigmoid, [self.value])
    }
}

/// The greater, and the softplus of the lesser's distance below it. Equal infinities have no distance, but are a tie.
fn ln_add_exp(b: &mut Builder, [x, y]: [Id; 2]) -> Id {
    let is_less = b.apply(Pointwise::Lt, &[x, y]);
    let [greater, lesser] = [[is_less, y, x], [is_less, x, y]].map(|choice| b.apply(Pointwise::Select, &choice));
    let (distance, magnitude) = (b.apply(Pointwise::Sub, &[lesser, greater]), b.apply(Pointwise::Abs, &[x]));
    let infinity = b.full_like(x, f64::INFINITY);
    let tests = [b.apply(Pointwise::Eq, &[x, y]), b.apply(Pointwise::Eq, &[magnitude, infinity])];
    let choice = [b.apply(Pointwise::And, &tests), b.full_like(x, 0.0), distance];
    let distance = b.apply(Pointwise::Select, &choice);
    let excess = b.apply(Pointwise::Softplus, &[distance]);
    b.apply(Pointwise::Add, &[greater, excess])
}

/// Multiplies the squares that the exponent's bits name.
fn powi(b: &mut Builder, x: Id, n: i64) -> Id {
    let (mut product, mut square) = (None, x);
    for bit in 0..u64::BITS - n.unsigned_abs().leading_zeros() {
        if bit > 0 {
            square = b.apply(Pointwise::Mul, &[square, square]);
        }
        if n.unsigned_abs() >> bit & 1 == 1 {
            product = Some(product.map_or(square, |product| b.apply(Pointwise::Mul, &[product, square])));
        }
    }
    match product {
        None => b.full_like(x, 1.0),
        Some(product) if n > 0 => product,
        Some(product) => {
            let one = b.full_like(x, 1.0);
            b.apply(Pointwise::Div, &[one, product])
        }
    }
}
