//! The operations on single elements.

use super::DType;

/// The element types that an operation accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Every type.
    Any,
    /// Every type but `bool`.
    Number,
    /// `f32` and `f64`.
    Float,
    /// The integers.
    Integer,
    /// The integers and `bool`.
    Bits,
}

impl Domain {
    /// Whether `dtype` is one of them.
    pub fn contains(self, dtype: DType) -> bool {
        match self {
            Domain::Any => true,
            Domain::Number => dtype != DType::Bool,
            Domain::Float => dtype.is_float(),
            Domain::Integer => dtype.is_integer(),
            Domain::Bits => !dtype.is_float(),
        }
    }
}

macro_rules! pointwise {
    ($($(#[$doc:meta])* $variant:ident $name:literal $arity:literal $domain:ident;)*) => {
        /// An operation on matching elements of arrays of one shape.
        ///
        /// Unless it says otherwise, each means what the Rust method or operator of its name does, and integers wrap.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Pointwise {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $variant,)*
            /// Rust's `as`, to a number type: saturating from floats, NaN to 0, `true` to 1.
            Cast(DType),
        }

        impl Pointwise {
            /// Every operation but the casts.
            pub const ALL: &[Pointwise] = &[$(Pointwise::$variant),*];

            /// Its name in printed graphs, in rewrite rules and in files, which is why it never changes.
            pub fn name(self) -> &'static str {
                match self {
                    $(Pointwise::$variant => $name,)*
                    Pointwise::Cast(_) => "cast",
                }
            }

            /// How many operands it takes.
            pub fn arity(self) -> usize {
                match self {
                    $(Pointwise::$variant => $arity,)*
                    Pointwise::Cast(_) => 1,
                }
            }

            /// The element types that its operands may share. The condition of `select` is not counted.
            pub fn domain(self) -> Domain {
                match self {
                    $(Pointwise::$variant => Domain::$domain,)*
                    Pointwise::Cast(_) => Domain::Any,
                }
            }
        }
    };
}

pointwise! {
    Neg "neg" 1 Number;
    Abs "abs" 1 Number;
    Signum "signum" 1 Number;
    Not "not" 1 Bits;
    Floor "floor" 1 Float;
    Ceil "ceil" 1 Float;
    Trunc "trunc" 1 Float;
    Round "round" 1 Float;
    RoundTiesEven "round_ties_even" 1 Float;
    Sqrt "sqrt" 1 Float;
    /// `1 / sqrt(x)`, within 2 ulp.
    Rsqrt "rsqrt" 1 Float;
    Cbrt "cbrt" 1 Float;
    Exp "exp" 1 Float;
    Exp2 "exp2" 1 Float;
    ExpM1 "exp_m1" 1 Float;
    Ln "ln" 1 Float;
    Ln1p "ln_1p" 1 Float;
    Log2 "log2" 1 Float;
    Log10 "log10" 1 Float;
    Sin "sin" 1 Float;
    Cos "cos" 1 Float;
    Tan "tan" 1 Float;
    Asin "asin" 1 Float;
    Acos "acos" 1 Float;
    Atan "atan" 1 Float;
    Sinh "sinh" 1 Float;
    Cosh "cosh" 1 Float;
    Tanh "tanh" 1 Float;
    Asinh "asinh" 1 Float;
    Acosh "acosh" 1 Float;
    Atanh "atanh" 1 Float;
    Erf "erf" 1 Float;
    Erfc "erfc" 1 Float;
    /// `1 / (1 + exp(-x))` without overflow. Gone after `lower`.
    Sigmoid "sigmoid" 1 Float;
    /// `ln(1 + exp(x))` without overflow. Gone after `lower`.
    Softplus "softplus" 1 Float;
    /// The operand, with a derivative of zero. Gone after `lower`.
    StopGradient "stop_gradient" 1 Any;
    /// The operand. No pass looks through it, so work on it is done anew and in the graph's order, not shared.
    Barrier "barrier" 1 Any;
    Add "add" 2 Number;
    Sub "sub" 2 Number;
    Mul "mul" 2 Number;
    /// An integer divided by 0 is 0.
    Div "div" 2 Number;
    /// The remainder of an integer divided by 0 is 0.
    Rem "rem" 2 Number;
    /// Zero if either factor is zero, even when the other is infinite or NaN. Gone after `lower`.
    MulOrZero "mul_or_zero" 2 Float;
    /// `a`, with the derivative of `b`, which differs from it by a constant. Gone after `lower`.
    WithSlopeOf "with_slope_of" 2 Float;
    /// `a` if it is greater or NaN, else `b`.
    Maximum "maximum" 2 Any;
    /// `a` if it is less or NaN, else `b`.
    Minimum "minimum" 2 Any;
    Pow "powf" 2 Float;
    Atan2 "atan2" 2 Float;
    Hypot "hypot" 2 Float;
    Copysign "copysign" 2 Float;
    And "and" 2 Bits;
    Or "or" 2 Bits;
    Xor "xor" 2 Bits;
    /// The count is taken modulo the width.
    Shl "shl" 2 Integer;
    /// The count is taken modulo the width.
    Shr "shr" 2 Integer;
    Eq "eq" 2 Any;
    Ne "ne" 2 Any;
    Lt "lt" 2 Any;
    Le "le" 2 Any;
    /// The second operand where the first is true, else the third.
    Select "select" 3 Any;
    /// `a * b + c` with one rounding.
    Fma "fma" 3 Float;
}

impl Pointwise {
    /// Whether it compares two elements.
    pub fn is_comparison(self) -> bool {
        matches!(self, Pointwise::Eq | Pointwise::Ne | Pointwise::Lt | Pointwise::Le)
    }

    /// Whether its result is not correctly rounded, and so may differ between devices.
    pub fn is_approximate(self) -> bool {
        use Pointwise::*;
        self.domain() == Domain::Float
            && self != WithSlopeOf
            && !matches!(self, Floor | Ceil | Trunc | Round | RoundTiesEven | Sqrt | MulOrZero | Copysign | Fma)
    }

    /// The type of the result, given that of the last operand.
    pub fn result(self, operand: DType) -> DType {
        match self {
            Pointwise::Cast(to) => to,
            _ if self.is_comparison() => DType::Bool,
            _ => operand,
        }
    }
}
