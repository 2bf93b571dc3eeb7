//! The functions of the Python Array API standard, and a few of SciPy's, against the results in expected.txt.

use std::{collections::BTreeMap, fs, sync::LazyLock};

use arraze::{Result, prelude::*};

use crate::support::{Backend, schedules, shared_data};

static EXPECTED: LazyLock<BTreeMap<&str, ArrayD<f64>>> = LazyLock::new(|| {
    let entry = |line: &'static str| {
        let [name, shape, elements] = line.split('|').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let shape: Vec<usize> = shape.split_whitespace().map(|len| len.parse().unwrap()).collect();
        let elements = elements.split_whitespace().map(|element| element.parse().unwrap()).collect();
        (name, ArrayD::from_shape_vec(shape, elements).unwrap())
    };
    include_str!("expected.txt").lines().map(entry).collect()
});

fn input<D: Dimension>(name: &str) -> Expr<f64, D> {
    constant(&EXPECTED[name]).into_dimensionality()
}

/// Cases by their names, which may go on after a dot.
struct Cases {
    names: &'static [&'static str],
    results: fn() -> Vec<ExprD<f64>>,
    /// Errors are relative to the expected value, or to this if that is less.
    least_scale: f64,
}

macro_rules! cases {
    ($least_scale:expr, $($input:ident: $type:ty),*; $($name:literal => $result:expr;)*) => {
        Cases {
            names: &[$($name),*],
            results: || {
                $(let $input: $type = input(stringify!($input)).cast();)*
                vec![$(($result).cast::<f64>().into_dyn()),*]
            },
            least_scale: $least_scale,
        }
    };
}

const POINTWISE: Cases = cases! {
    f64::MIN_POSITIVE, x: Expr1<f64>, y: Expr1<f64>, i: Expr1<i32>, j: Expr1<i32>;
    "abs" => x.abs();  "acos" => x.acos();  "acosh" => x.acosh();  "asin" => x.asin();  "asinh" => x.asinh();
    "atan" => x.atan();  "atanh" => x.atanh();  "ceil" => x.ceil();  "cos" => x.cos();  "cosh" => x.cosh();
    "exp" => x.exp();  "expm1" => x.exp_m1();  "floor" => x.floor();  "isfinite" => x.is_finite();
    "isinf" => x.is_infinite();  "isnan" => x.is_nan();  "log" => x.ln();  "log1p" => x.ln_1p();  "log2" => x.log2();
    "log10" => x.log10();  "negative" => -x;  "positive" => x;  "reciprocal" => x.recip();
    "round" => x.round_ties_even();  "sign" => x.eq(0.0).select(0.0, x.signum());  "signbit" => x.is_sign_negative();
    "sin" => x.sin();  "sinh" => x.sinh();  "square" => x.powi(2);  "sqrt" => x.sqrt();  "tan" => x.tan();
    "tanh" => x.tanh();  "trunc" => x.trunc();  "add" => x + y;  "atan2" => x.atan2(y);  "copysign" => x.copysign(y);
    "divide" => x / y;  "equal" => x.eq(y);  "floor_divide" => x.div_floor(y);  "greater" => x.gt(y);
    "greater_equal" => x.ge(y);  "hypot" => x.hypot(y);  "less" => x.lt(y);  "less_equal" => x.le(y);
    "logaddexp" => x.ln_add_exp(y);  "maximum" => x.maximum(y);  "minimum" => x.minimum(y);  "multiply" => x * y;
    "nextafter" => x.lt(y).select(x.next_up(), x.gt(y).select(x.next_down(), x.maximum(y)));
    "not_equal" => x.ne(y);  "pow" => x.powf(y);  "remainder" => x.rem_floor(y);  "subtract" => x - y;
    "bitwise_and" => i & j;  "bitwise_or" => i | j;  "bitwise_xor" => i ^ j;  "bitwise_invert" => !i;
    "bitwise_left_shift" => i << j.abs();  "bitwise_right_shift" => i >> j.abs();  "logical_not" => !i.gt(0);
    "logical_and" => i.gt(0) & j.gt(0);  "logical_or" => i.gt(0) | j.gt(0);  "logical_xor" => i.gt(0) ^ j.gt(0);
    "floor_divide.i32" => i.div_floor(j);  "remainder.i32" => i.rem_floor(j);  "pow.i32" => i.pow(11);
    "clip" => x.clamp(-1.0, 2.0);  "where" => x.lt(y).select(x, y);  "astype" => i.cast::<u8>();
};

const SPECIAL: Cases = cases! {
    0.0, z: Expr1<f64>;
    "erfc" => z.erfc();  "erfc.negative" => (-z).erfc();  "erfinv" => z.erfinv();  "erfinv.negative" => (-z).erfinv();
    "gammaln" => z.ln_gamma();  "gammaln.negative" => (-z).ln_gamma();
};

/// Its error is stated against 1 at least.
const DIGAMMA: Cases = cases! { 1.0, z: Expr1<f64>; "digamma" => z.digamma();  "digamma.negative" => (-z).digamma(); };

const ARRAYS: Cases = cases! {
    1.0, i: Expr1<i32>, j: Expr1<i32>, v: Expr1<f64>, w: Expr1<f64>, m: Expr2<f64>, t: Expr3<f64>, s: Expr3<f64>;
    "argmax" => t.argmax_axis(Axis(1));
    "argmin" => t.argmin_axis(Axis(1));
    "max" => t.max_axis(Axis(1));
    "mean" => t.mean_axis(Axis(1));
    "min" => t.min_axis(Axis(1));
    "prod" => t.product_axis(Axis(1));
    "std" => t.std_axis(Axis(1), 0);
    "sum" => t.sum_axis(Axis(1));
    "var" => t.var_axis(Axis(1), 0);
    "argsort" => t.argsort(Axis(2));
    "sort" => t.sort(Axis(2));
    "cumulative_prod" => t.cumprod(Axis(2));
    "cumulative_sum" => t.cumsum(Axis(2));
    "all" => t.gt(-1.0).all_axis(Axis(0));
    "any" => t.gt(-1.0).any_axis(Axis(0));
    "count_nonzero" => t.gt(-1.0).count_axis(Axis(0));
    "ones" => Expr2::<f64>::ones((2, 3));
    "zeros" => Expr2::<f64>::zeros((2, 3));
    "ones_like" => m.full_like(1.0);
    "zeros_like" => zeros_like(m);
    "unique_all" => { let all = i.unique_all(); concatenate(Axis(0), [all.0, all.1, all.2, all.3]) };
    "unique_counts" => concatenate(Axis(0), [i.unique(), i.unique_all().3]);
    "unique_inverse" => concatenate(Axis(0), [i.unique(), i.unique_all().2]);
    "unique_values" => i.unique();
    "arange" => 2 + 3 * arange(3);
    "asarray" => constant(&array![[1, 2], [3, 4]]);
    "eye" => Expr2::<f64>::eye(3);
    "full" => Expr2::from_elem((2, 3), 7);
    "full_like" => m.full_like(7);
    "linspace" => Expr1::linspace(-1.0, 2.0, 8);
    "meshgrid" => stack(Axis(0), <[_; 2]>::from(meshgrid(v, w)));
    "tril" => t.tril(1);
    "triu" => t.triu(-1);
    "take" => t.take(Axis(2), constant(&array![3, 0, 3]));
    "take_along_axis" => t.take_along_axis(Axis(1), (-t).argsort(Axis(1)));
    "broadcast_arrays" => { let (a, both) = (v.insert_axis(Axis(1)), v.outer(w)); stack(Axis(0), [both.full_like(a), both.full_like(w)]) };
    "broadcast_shapes" => constant(&(v.insert_axis(Axis(1)) + w).raw_dim().as_array_view().mapv(|len| len as i32));
    "broadcast_to" => v.broadcast((2, 3));
    "concat" => concatenate(Axis(2), [t, s]);
    "expand_dims" => m.insert_axis(Axis(1));
    "flip" => t.flip(Axis(1));
    "moveaxis" => t.move_axis(Axis(0), Axis(2));
    "permute_dims" => t.permuted_axes([2, 0, 1]);
    "repeat" => t.repeat(Axis(1), 2);
    "repeat.each" => expand(v, constant(&array![2, 0, 3]), |element, _| element);
    "reshape" => t.reshape((6, 4));
    "roll" => t.roll(Axis(2), -5);
    "squeeze" => t.slice_axis(Axis(1), (..1).into()).remove_axis(Axis(1));
    "stack" => stack(Axis(1), [v, -v]);
    "tile" => m.tile([2, 3]);
    "unstack" => t.unstack::<2>()[1];
    "nonzero" => stack(Axis(0), [m.gt(0.0).nonzero() / 3, m.gt(0.0).nonzero() % 3]);
    "searchsorted" => i.sort(Axis(0)).searchsorted(j);
    "isin" => j.is_in(i);
    "diff" => t.diff(2, Axis(2));
};

const ALGEBRA: Cases = cases! {
    1.0, v: Expr1<f64>, w: Expr1<f64>, m: Expr2<f64>, t: Expr3<f64>, s: Expr3<f64>;
    "matmul" => t.matmul(m);
    "matrix_transpose" => t.swap_axes(1, 2);
    "tensordot" => einsum::<f64, Ix1>("bij,ji->b", (t, m));
    "vecdot" => (t * w).sum_axis(Axis(2));
    "cholesky" => (s.matmul(s.swap_axes(1, 2)) + Expr2::<f64>::eye(3)).cholesky();
    "cross" => m.cross(v);
    "det" => s.det();
    "diagonal" => t.diagonal(2);
    "diagonal.below" => t.diagonal(-1);
    "inv" => s.inv();
    "matrix_norm" => stack(Axis(0), [MatrixNorm::Frobenius, MatrixNorm::One, MatrixNorm::Infinity].map(|n| t.matrix_norm(n)));
    "matrix_power" => stack(Axis(0), [0, 1, 5].map(|n| s.matrix_power(n)));
    "outer" => v.outer(w);
    "pinv" => m.least_squares(Expr2::eye(4));
    "pinv.wide" => m.t().least_squares(Expr2::eye(3));
    "qr" => concatenate(Axis(0), <[_; 2]>::from(m.qr()));
    "slogdet" => stack(Axis(0), <[_; 2]>::from(s.sln_det()));
    "solve" => s.solve(t);
    "solve.shared" => s.index_axis(Axis(0), 0).solve(t);
    "solve.vectors" => s.solve(v.insert_axis(Axis(0)));
    "trace" => t.trace();
    "vector_norm" => stack(Axis(0), [0.0, 1.0, 2.0, 3.0, f64::INFINITY, -f64::INFINITY].map(|n| t.vector_norm(Axis(1), n)));
    "einsum.chain" => einsum::<f64, Ix2>("bij, jk, bkl, l -> ib", (t, m, s, v));
    "einsum.diagonal" => einsum::<f64, Ix2>("bii,i->ib", (s, v));
    "einsum.alone" => einsum::<f64, Ix2>("bij->ji", t);
    "einsum.outer" => einsum::<f64, Ix2>("i,j,->ji", (v, w, v.at(0)));
    "einsum.ellipsis" => einsum::<f64, IxDyn>("...i,...i->...", (t.slice(s![.., ..1, ..]), m.t()));
};

const ALL: [Cases; 5] = [POINTWISE, SPECIAL, DIGAMMA, ARRAYS, ALGEBRA];

impl Cases {
    fn run_on(&self, backend: &Backend) -> Result<()> {
        let results = download(backend.jit(self.results).call(())?).wait()?;
        let agree = |(&found, &expected): (&f64, &f64)| {
            let is_near = (found - expected).abs() <= 1e-14 * expected.abs().max(self.least_scale);
            found == expected || found.is_nan() && expected.is_nan() || expected.is_finite() && is_near
        };
        let wrong = self.names.iter().zip(&results).filter_map(|(&name, found)| {
            let expected = &EXPECTED[name];
            let is_right = found.shape() == expected.shape() && found.iter().zip(expected).all(agree);
            (!is_right).then(|| format!("{name} gives\n{found:e}\nand not\n{expected:e}\n"))
        });
        let wrong: String = wrong.collect();
        assert!(wrong.is_empty(), "under {backend}:\n{wrong}");
        Ok(())
    }
}

#[test]
fn every_function_gives_what_numpy_does() -> Result<()> {
    ALL.iter().try_for_each(|cases| cases.run_on(&Backend::host()))
}

#[test]
fn special_functions_are_accurate_in_kernels() -> Result<()> {
    schedules().try_for_each(|backend| SPECIAL.run_on(&backend))
}

#[test]
#[ignore = "it builds hundreds of kernels: `./dev library`"]
fn every_function_gives_what_numpy_does_in_kernels() -> Result<()> {
    schedules().try_for_each(|backend| ALL.iter().try_for_each(|cases| cases.run_on(&backend)))
}

#[test]
fn every_function_of_the_standard_is_tested_or_said_to_be_missing() -> Result<()> {
    let Some(list) = shared_data("array-api/functions-2025.12.txt") else { return Ok(()) };
    let (present, missing) = include_str!("../../../docs/names.md").split_once("## What has no counterpart").unwrap();
    let names = |page: &str, name: &str| {
        page.lines().filter_map(|row| row.split('|').nth(1)).any(|cell| cell.contains(&format!("`{name}`")))
    };
    for name in fs::read_to_string(list)?.lines().filter_map(|line| line.split_whitespace().nth(1)) {
        let is_tested = ALL.iter().any(|cases| cases.names.contains(&name));
        assert_eq!((names(present, name), names(missing, name)), (is_tested, !is_tested), "{name}");
    }
    Ok(())
}
