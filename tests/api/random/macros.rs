//! Short ways to add a line to a random program.

/// Adds a line that applies one of the expressions to the operands, and is its own text.
///
/// `step!(g, Number [x, y, i: i32] (axis) => a, b)`: `x` is in that domain and `T` is its type, as it is that of each
/// operand with no other. The text shows the settings in parentheses. After `=> written; plain` come two spellings.
macro_rules! step {
    ($g:ident, $domain:ident $operands:tt $settings:tt => $only:expr) => {
        step!(@add $g, $domain $operands $settings _frame, stringify!($only), $only)
    };
    ($g:ident, $domain:ident $operands:tt $settings:tt => $written:expr; $plain:expr) => {
        step!(@add $g, $domain $operands $settings frame, stringify!($written),
            if frame.is_plain() { $plain.into_dyn() } else { $written.into_dyn() })
    };
    ($g:ident, $domain:ident $operands:tt $settings:tt => $($body:expr),+ $(,)?) => {{
        let mut passed_over = 0..$g.random.usize(..[$(stringify!($body)),+].len());
        $(if passed_over.next().is_none() { step!($g, $domain $operands $settings => $body) } else)+ { unreachable!() }
    }};
    (@add $g:ident, $domain:ident [$($x:ident $(: $type:ty)?),+] ($($setting:ident),*) $frame:ident, $text:expr, $body:expr) => {{
        let text = [$text.to_owned() $(, format!("{} = {:?}", stringify!($setting), $setting))*].join(", ");
        $g.apply(text, &[$($x),+], move |$frame, operands| {
            let mut rest = operands.iter();
            typed!($domain, operands[0].dtype() => {
                $(#[allow(unused_variables, reason = "a spelling need not use every operand")]
                let $x = rest.next().unwrap().get::<step!(@type $($type)?)>();)+
                ($body).into()
            })
        })
    }};
    (@type) => { T };
    (@type $type:ty) => { $type };
}
