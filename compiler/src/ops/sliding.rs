//! Convolution and pooling: a product with, or a reduction of, a view of an array's windows.

use ndarray::{Axis, IxDyn, Slice};

use super::{Boundary, closure::Call, einsum, shape::within_limits};
use crate::{
    graph::Scalar,
    trace::{Element, Expr3, Expr4, Expr5, ExprD, Float, Input, Mistake, Number, Tracer},
};

/// A row of results this long fills a product's tiles. Shorter ones are laid end to end, which costs divisions.
const LONG_ROW: usize = 24;

/// How the windows of a convolution or a pooling lie along `N` axes.
///
/// `Sliding::new().stride([2, 2]).padding([[1, 1]; 2])` halves an image under a window of 3 × 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Sliding<const N: usize> {
    stride: Option<[usize; N]>,
    padding: [[usize; 2]; N],
    dilation: [usize; N],
}

impl<const N: usize> Default for Sliding<N> {
    fn default() -> Self {
        Sliding::new()
    }
}

impl<const N: usize> Sliding<N> {
    /// No padding and no dilation. A convolution's windows start at every element, and a pooling's lie side by side.
    pub fn new() -> Self {
        Sliding { stride: None, padding: [[0; 2]; N], dilation: [1; N] }
    }

    /// The distance from one window to the next.
    pub fn stride(self, stride: [usize; N]) -> Self {
        Sliding { stride: Some(stride), ..self }
    }

    /// How far windows reach `[before, after]` the array. A convolution reads zeros there, and a pooling nothing.
    pub fn padding(self, padding: [[usize; 2]; N]) -> Self {
        Sliding { padding, ..self }
    }

    /// The distance between the elements of one window.
    pub fn dilation(self, dilation: [usize; N]) -> Self {
        Sliding { dilation, ..self }
    }

    /// The windows along each axis of `x` after the batch and the channels, if they fit.
    fn tracks(self, t: &Tracer, x: &Input, sizes: &[usize], stride: [usize; N]) -> Result<[Track; N], Mistake> {
        let stride = self.stride.unwrap_or(stride);
        let tracks: [Track; N] = std::array::from_fn(|k| Track {
            axis: Axis(2 + k),
            len: self.padding[k].into_iter().fold(x.shape[2 + k], usize::saturating_add),
            size: sizes[k],
            stride: stride[k],
            dilation: self.dilation[k],
        });
        for track @ Track { axis: Axis(axis), len, size, stride, dilation } in tracks {
            let (problem, label) = if [size, stride, dilation].contains(&0) {
                ("need a size, a stride and a dilation above 0", format!("they are {size}, {stride} and {dilation}"))
            } else if track.span() > len {
                ("do not fit the array", format!("one spans {} elements, of {len} with the padding", track.span()))
            } else {
                continue;
            };
            let message = format!("the windows of `{}` {problem}", t.operation());
            return Err(t.mistake(message, format!("along axis {axis} of {x} {label}"), &[x]));
        }
        let views = tracks.iter().flat_map(|track| [track.len, track.span().saturating_add(1)]);
        within_limits(t, &x.shape[..2].iter().copied().chain(views).collect::<Vec<_>>()).map(|()| tracks)
    }
}

/// The windows along one padded axis.
#[derive(Clone, Copy)]
struct Track {
    axis: Axis,
    len: usize,
    size: usize,
    stride: usize,
    dilation: usize,
}

impl Track {
    fn span(self) -> usize {
        (self.size - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    fn count(self) -> usize {
        (self.len - self.span()) / self.stride + 1
    }
}

macro_rules! sliding {
    ($($array:ident $n:literal $axes:literal;)*) => {$(
        impl<T: Number> $array<T> {
            #[doc = concat!("Convolves `[batch, channels, ", $axes, "]` with filters `[outputs, channels, ", $axes, "]`.")]
            ///
            /// As in neural networks, the filters are not flipped. The result has one channel for each of them.
            #[track_caller]
            pub fn conv(self, filters: Self, sliding: Sliding<$n>) -> Self {
                self.convolve(Call::of("conv"), filters, 1, sliding)
            }

            /// As `conv`, with the channels and the filters cut into `groups`. A filter spans the channels of its own.
            #[track_caller]
            pub fn grouped_conv(self, filters: Self, groups: usize, sliding: Sliding<$n>) -> Self {
                self.convolve(Call::of("grouped_conv"), filters, groups, sliding)
            }

            #[doc = concat!("The greatest element of each window of `[batch, channels, ", $axes, "]`.")]
            #[track_caller]
            pub fn max_pool(self, window: [usize; $n], sliding: Sliding<$n>) -> Self {
                let check = |t: &Tracer, [x]: &[Input; 1]| sliding.tracks(t, x, &window, window);
                Call::of("max_pool").checked([self.value], check, |tracks| {
                    let padded = self.padded(sliding, Scalar::lowest(T::DTYPE).get());
                    windows(padded, &tracks).max_axes(window_axes::<$n>()).into_dimensionality()
                })
            }

            /// As `max_pool`, for the mean of the elements that lie inside the array.
            #[track_caller]
            pub fn mean_pool(self, window: [usize; $n], sliding: Sliding<$n>) -> Self
            where
                T: Float,
            {
                let check = |t: &Tracer, [x]: &[Input; 1]| sliding.tracks(t, x, &window, window);
                Call::of("mean_pool").checked([self.value], check, |tracks| {
                    let mut one_channel = self.raw_dim();
                    (one_channel[0], one_channel[1]) = (1, 1);
                    let [sums, counts] = [self, Self::ones(one_channel)]
                        .map(|x| windows(x.padded(sliding, T::default()), &tracks).sum_axes(window_axes::<$n>()));
                    (sums / counts).into_dimensionality()
                })
            }

            fn convolve(self, call: Call, filters: Self, groups: usize, sliding: Sliding<$n>) -> Self {
                let check = |t: &Tracer, [x, filters]: &[Input; 2]| {
                    check_channels(t, x, filters, groups)?;
                    sliding.tracks(t, x, &filters.shape[2..], [1; $n])
                };
                call.checked([self.value, filters.value], check, |tracks| {
                    convolve(self.padded(sliding, T::default()), filters.into_dyn(), groups, &tracks).into_dimensionality()
                })
            }

            fn padded(self, sliding: Sliding<$n>, fill: T) -> ExprD<T> {
                let widths = std::array::from_fn(|axis| axis.checked_sub(2).map_or([0; 2], |k| sliding.padding[k]));
                self.pad(widths, Boundary::Constant(fill)).into_dyn()
            }
        }
    )*};
}
sliding! {
    Expr3 1 "length";
    Expr4 2 "height, width";
    Expr5 3 "depth, height, width";
}

fn check_channels(t: &Tracer, x: &Input, filters: &Input, groups: usize) -> Result<(), Mistake> {
    let (channels, outputs, spanned) = (x.shape[1], filters.shape[0], filters.shape[1]);
    let problem = if groups == 0 || !channels.is_multiple_of(groups) || !outputs.is_multiple_of(groups) {
        format!("{channels} channels and {outputs} filters do not make {groups} equal groups")
    } else if spanned != channels / groups {
        format!("a filter spans {spanned} channels, and there are {} for it", channels / groups)
    } else {
        return Ok(());
    };
    let message = format!("the filters of `{}` do not fit the channels", t.operation());
    let hint = "the array is `[batch, channels, ..]`, and the filters are `[outputs, channels / groups, ..]`";
    Err(t.mistake(message, problem, &[x, filters]).with_hint(hint))
}

/// A view with the axes `[batch, channels, positions.., window..]`.
fn windows<T: Element>(padded: ExprD<T>, tracks: &[Track]) -> ExprD<T> {
    let every = |step: usize| Slice::from(..).step_by(isize::try_from(step).unwrap_or(isize::MAX));
    tracks.iter().fold(padded, |x, track| {
        let runs = x.axis_windows(track.axis, track.span());
        runs.slice_axis(track.axis, every(track.stride)).slice_axis(Axis(x.ndim()), every(track.dilation))
    })
}

fn window_axes<const N: usize>() -> [Axis; N] {
    std::array::from_fn(|k| Axis(2 + N + k))
}

/// One matrix product for each group, whose right operand is the view of the windows: no patch is ever stored.
fn convolve<T: Number>(padded: ExprD<T>, filters: ExprD<T>, groups: usize, tracks: &[Track]) -> ExprD<T> {
    let [batch, outputs, channels] = [(padded, 0), (filters, 0), (filters, 1)].map(|(x, axis)| x.len_of(Axis(axis)));
    let (counts, mut depth): (Vec<_>, Vec<_>) = tracks.iter().map(|track| (track.count(), track.size)).unzip();
    // A product is tiled along one summed axis. A filter of one channel is no product, and keeps its plain indices.
    if channels != 1 {
        depth = vec![channels * depth.iter().product::<usize>()];
    }
    let is_short = channels != 1 && counts[counts.len() - 1] < LONG_ROW;
    let positions = if is_short { vec![counts.iter().product()] } else { counts.clone() };

    let n = tracks.len();
    let order: Vec<_> = (0..2).chain(2 + n..2 + 2 * n).chain(2..2 + n).collect();
    let patches = windows(padded, tracks).permuted_axes(IxDyn(&order));
    let patches = patches.reshape(&[&[batch, groups], &depth[..], &positions].concat()[..]);
    let filters = filters.reshape(&[&[groups, outputs / groups], &depth[..]].concat()[..]);
    let summed = &"ijk"[..depth.len()];
    let product: ExprD<T> = einsum(&format!("go{summed},bg{summed}...->bgo..."), (filters, patches));
    product.reshape(&[&[batch, outputs], &counts[..]].concat()[..])
}
