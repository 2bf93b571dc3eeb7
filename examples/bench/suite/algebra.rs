//! Functions of the library that the peers take from a vendor's: a convolution, small systems and a large factor.

use arraze::prelude::*;
use example_support::Result;

use super::{Harness, wide};

/// A 3 × 3 convolution that keeps the channels and the size.
pub fn conv(h: &mut Harness, size: &[usize]) -> Result {
    let [batch, channels, side] = size.try_into()?;
    let (x, filters) = (h.uniform((batch, channels, side, side)), h.uniform((channels, channels, 3, 3)));
    let layer = |x: Expr4<f32>, filters: Expr4<f32>| x.conv(filters, Sliding::new().padding([[1, 1]; 2]));
    let result = h.run(layer, (&x, &filters))?.to_ndarray()?;

    let planes = h.device.upload(&result.into_shape_with_order((batch * channels, side * side))?)?;
    h.check_rows(&planes, [batch * channels, side * side], |plane| {
        let mut sums = Array2::zeros((side + 2, side + 2));
        for ((channel, i, j), &weight) in filters.index_axis(Axis(0), plane % channels).indexed_iter() {
            let image = wide(&x.slice(s![plane / channels, channel, .., ..]));
            sums.slice_mut(s![2 - i..side + 2 - i, 2 - j..side + 2 - j]).scaled_add(f64::from(weight), &image);
        }
        sums.slice(s![1..-1, 1..-1]).iter().copied().collect()
    })
}

/// Many small systems, each well conditioned, with its rows turned so that it needs pivoting.
pub fn small_solves(h: &mut Harness, size: &[usize]) -> Result {
    let [batch, order] = size.try_into()?;
    let (mut a, x) = (h.uniform((batch, order, order)), wide(&h.uniform((batch, order))));
    a.indexed_iter_mut().filter(|((k, i, j), _)| (k + i) % order == *j).for_each(|(_, a)| *a += order as f32);
    let b = (wide(&a) * x.view().insert_axis(Axis(1))).sum_axis(Axis(2)).mapv(|b| b as f32);
    let result = h.run(|a: Expr3<f32>, b: Expr2<f32>| a.solve(b), (&a, &b))?;
    h.check(&result, x)
}

/// The factor of a symmetric matrix whose diagonal is just large enough.
pub fn cholesky(h: &mut Harness, size: &[usize]) -> Result {
    let order = size[0];
    let noise = h.uniform((order, order));
    let a = &noise + &noise.t() + Array2::<f32>::eye(order) * 2.0 * (order as f32).sqrt();
    let result = h.run(|a: Expr2<f32>| a.cholesky(), &a)?;

    let mut l = Array2::<f64>::zeros((order, order));
    for (i, j) in (0..order).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let rest = f64::from(a[[i, j]]) - l.slice(s![i, ..j]).dot(&l.slice(s![j, ..j]));
        l[[i, j]] = if i == j { rest.sqrt() } else { rest / l[[j, j]] };
    }
    h.check(&result, l)
}
