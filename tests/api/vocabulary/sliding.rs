//! Convolution and pooling, against loops over their definitions.

use std::array;

use arraze::{Result, prelude::*};
use ndarray::indices;

use super::random;
use crate::support::{assert_close, backends, on_host};

#[derive(Clone, Copy)]
struct Setting<const N: usize> {
    stride: [usize; N],
    padding: [[usize; 2]; N],
    dilation: [usize; N],
}

impl<const N: usize> Setting<N> {
    fn sliding(self) -> Sliding<N> {
        Sliding::new().stride(self.stride).padding(self.padding).dilation(self.dilation)
    }

    /// For each result, `join` of its channel and the elements of its window that are inside `x`, with their taps.
    fn slide(
        self,
        x: &ArrayRefD<f64>,
        (channels, window): (usize, &[usize]),
        join: impl Fn([usize; 2], Vec<(Vec<usize>, [usize; N])>) -> f64,
    ) -> ArrayD<f64> {
        let Setting { stride, padding, dilation } = self;
        let len = |k: usize| x.shape()[2 + k];
        let count =
            |k: usize| (len(k) + padding[k][0] + padding[k][1] - (window[k] - 1) * dilation[k] - 1) / stride[k] + 1;
        let shape: Vec<_> = [x.shape()[0], channels].into_iter().chain((0..N).map(count)).collect();
        ArrayD::from_shape_fn(shape, |at| {
            let inside = indices(window).into_iter().filter_map(|tap| {
                let place = |k: usize| (at[2 + k] * stride[k] + tap[k] * dilation[k]).checked_sub(padding[k][0]);
                let place = (0..N).map(|k| place(k).filter(|&place| place < len(k))).collect::<Option<_>>()?;
                Some((place, array::from_fn(|k| tap[k])))
            });
            join([at[0], at[1]], inside.collect())
        })
    }

    fn conv<D: Dimension>(self, x: &Array<f64, D>, filters: &Array<f64, D>) -> Array<f64, D> {
        let (x, filters) = (x.view().into_dyn(), filters.view().into_dyn());
        let (outputs, spanned) = (filters.shape()[0], filters.shape()[1]);
        let sums = self.slide(&x, (outputs, &filters.shape()[2..]), |[image, output], inside| {
            let first = output / (outputs * spanned / x.shape()[1]) * spanned;
            let terms = (0..spanned).flat_map(|channel| inside.iter().map(move |tap| (channel, tap)));
            let product = |(channel, (place, tap)): (usize, &(Vec<usize>, [usize; N]))| {
                x[&[&[image, first + channel], &place[..]].concat()[..]]
                    * filters[&[&[output, channel], &tap[..]].concat()[..]]
            };
            terms.map(product).sum()
        });
        sums.into_dimensionality().unwrap()
    }

    /// The maxima and the means.
    fn pools<D: Dimension>(self, x: &Array<f64, D>, window: [usize; N]) -> [Array<f64, D>; 2] {
        let x = x.view().into_dyn();
        let joins: [fn(Array1<f64>) -> f64; 2] = [|x| x.fold(f64::MIN, |a, &b| a.max(b)), |x| x.mean().unwrap()];
        joins.map(|join| {
            let pooled = self.slide(&x, (x.shape()[1], &window), |plane, inside| {
                join(inside.iter().map(|(place, _)| x[&[&plane[..], place].concat()[..]]).collect())
            });
            pooled.into_dimensionality().unwrap()
        })
    }
}

macro_rules! agrees {
    ($($test:ident: $array:ident $shape:expr, $filters:expr, $groups:expr, $window:expr, $setting:expr;)*) => {$(
        #[test]
        fn $test() -> Result<()> {
            let (x, filters, sliding) = (random($shape, 1), random($filters, 2), $setting.sliding());
            let f = move |x: $array<f64>, filters: $array<f64>| {
                (x.grouped_conv(filters, $groups, sliding), [x.max_pool($window, sliding), x.mean_pool($window, sliding)])
            };
            let (sums, pools) = on_host(f, (&x, &filters));
            assert_close(&sums, &$setting.conv(&x, &filters), 1e-14, "the convolution");
            pools.iter().zip($setting.pools(&x, $window)).for_each(|(a, b)| assert_close(a, &b, 1e-15, "a pooling"));
            Device::host().jit(f).check_gradients((&x, &filters), 1)
        }
    )*};
}
agrees! {
    along_one_axis: Expr3 [2, 4, 61], [6, 2, 3], 2, [4], Setting { stride: [2], padding: [[3, 1]], dilation: [3] };
    along_two_axes: Expr4 [2, 3, 7, 8], [4, 3, 2, 3], 1, [3, 2], UNEVEN;
    one_channel_a_filter: Expr4 [1, 3, 7, 8], [6, 1, 3, 2], 3, [3, 2], UNEVEN;
    along_three_axes: Expr5 [1, 2, 4, 5, 3], [2, 2, 2, 2, 3], 1, [2, 2, 2],
        Setting { stride: [1, 3, 1], padding: [[0, 0], [1, 0], [1, 1]], dilation: [2, 1, 1] };
}

const UNEVEN: Setting<2> = Setting { stride: [2, 1], padding: [[1, 2], [0, 1]], dilation: [1, 2] };

#[test]
fn a_pooling_tiles_the_array_unless_told_otherwise() {
    let pooled = on_host(|x: Expr3<i32>| x.max_pool([2], Sliding::new()), array![[[-1, -5, 2, 7, 9]]]);
    assert_eq!(pooled, array![[[-1, 7]]]);
}

#[test]
fn strided_groups_of_short_rows_agree_in_kernels() -> Result<()> {
    let (x, filters) = (random((1, 10, 19, 13), 3), random((50, 5, 3, 3), 4));
    let expected = UNEVEN.conv(&x, &filters);
    for backend in backends() {
        let f = backend.jit(|x: Expr4<f64>, filters: Expr4<f64>| x.grouped_conv(filters, 2, UNEVEN.sliding()));
        assert_close(&f.call((&x, &filters))?.to_ndarray()?, &expected, 1e-14, &backend);
    }
    Ok(())
}

#[test]
fn a_layer_is_one_tiled_product_that_stores_no_patch() -> Result<()> {
    let layer = |x: Expr4<f32>, filters: Expr4<f32>, bias: Expr3<f32>| {
        (x.conv(filters, Sliding::new().padding([[1, 1]; 2])) + bias).maximum(0.0)
    };
    // On a CPU the padding is stored first.
    for (target, expected) in [(Target::cpu(), &["map_0", "product_1"][..]), (Target::gpu(), &["product_0"])] {
        let inputs = (Array4::zeros((32, 64, 56, 56)), Array4::zeros((64, 64, 3, 3)), Array3::zeros((64, 1, 1)));
        let explanation = Device::offline(target).jit(layer).explain(inputs)?;
        let names: Vec<_> = explanation.kernels().iter().map(|kernel| kernel.name()).collect();
        assert_eq!(names, expected);
        assert!(explanation.peak_bytes() <= 3 * 4 * 32 * 64 * 58 * 58);
    }
    Ok(())
}
