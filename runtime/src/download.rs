//! Copies to the host that the program does not wait for at once.

use std::{
    any::Any,
    fmt, mem,
    pin::Pin,
    task::{Context, Poll},
};

use arraze_compiler::{
    error::{ErrorKind, Report, Result},
    trace::Element,
    tree::{self, Arg, Leaf, Place, Structure, Tree},
    with_dtype,
};
use ndarray::{Array, ArrayD, Dimension, arr0};

use crate::{
    Device,
    array::{Stored, with_rank},
    engine::Coming,
    layout,
};

/// The tree `X` with an [`Array`] for each `Expr`.
pub type OnHost<X> = <X as Tree>::In<HostPlace>;

#[doc(hidden)]
pub enum HostPlace {}

/// An `ArrayD` of any element type.
type AnyArray = Box<dyn Any + Send + Sync>;

impl Place for HostPlace {
    type Array<T: Element, D: Dimension> = Array<T, D>;
    type Leaf = AnyArray;

    fn array<T: Element, D: Dimension>(leaf: AnyArray) -> Array<T, D> {
        with_rank(*leaf.downcast().expect("a leaf has the element type of its place"))
    }
}

/// Starts a copy of a device array or a tree to the host, which no later kernel delays or waits for.
pub fn download<X: Tree>(arrays: impl Arg<X>) -> Download<OnHost<X>> {
    let flat = tree::flatten(arrays);
    Download {
        parts: flat.leaves.into_iter().map(Part::start).collect(),
        structure: flat.structure,
        assemble: tree::assemble::<X, HostPlace>,
    }
}

/// A copy to the host that is under way. It holds the device's memory only until the copy is done.
///
/// Wait for it, poll it with [`is_ready`](Download::is_ready), or `.await` it on any executor. Dropping it abandons the
/// copy.
#[must_use = "only `wait` or `.await` gives the arrays"]
pub struct Download<H> {
    parts: Result<Vec<Part>>,
    structure: Structure,
    assemble: fn(&Structure, Vec<AnyArray>) -> H,
}

impl<H> Download<H> {
    /// Whether `wait` would return at once.
    pub fn is_ready(&self) -> bool {
        self.coming().all(|array| array.is_here(None))
    }

    /// Waits for the copy.
    pub fn wait(mut self) -> Result<H> {
        self.take()
    }

    fn coming(&self) -> impl Iterator<Item = &Coming<AnyArray>> {
        self.parts
            .iter()
            .flatten()
            .filter_map(|part| if let Part::Coming(array, _) = part { Some(array) } else { None })
    }

    fn take(&mut self) -> Result<H> {
        let taken = Report::new(ErrorKind::Device, "this download has already given its arrays");
        let arrays = mem::replace(&mut self.parts, Err(taken.into()))?.into_iter().map(|part| match part {
            Part::Here(array) => Ok(array),
            Part::Coming(array, _device) => array.wait(),
        });
        Ok((self.assemble)(&self.structure, arrays.collect::<Result<_>>()?))
    }
}

impl<H> Future for Download<H> {
    type Output = Result<H>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<H>> {
        let is_ready = self.coming().all(|array| array.is_here(Some(context.waker())));
        if is_ready { Poll::Ready(self.take()) } else { Poll::Pending }
    }
}

impl<H> fmt::Debug for Download<H> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Download").field("is_ready", &self.is_ready()).finish_non_exhaustive()
    }
}

/// One array of a download.
enum Part {
    Here(AnyArray),
    /// With its device, which would wait for the copy if it were dropped.
    Coming(Coming<AnyArray>, Device),
}

impl Part {
    fn start(leaf: Leaf) -> Result<Part> {
        with_dtype!(leaf.ty().dtype, T => Part::start_typed::<T>(leaf))
    }

    fn start_typed<T: Element>(leaf: Leaf) -> Result<Part> {
        let here = |array: ArrayD<T>| Part::Here(Box::new(array));
        let stored = match leaf {
            Leaf::Number(value) => return Ok(here(arr0(value.get()).into_dyn())),
            Leaf::Borrowed(array) => return layout::copy(array.host_view().get()).map(here),
            Leaf::Owned(array) => return layout::copy(array.host_view().get()).map(here),
            Leaf::Device(array) => Stored::of(array),
        };
        let (Some(engine), Some(array)) = (stored.device.engine(), stored.resident()) else {
            return stored.read().map(here);
        };
        let shape = stored.ty.shape.clone();
        let finish = move |elements: Vec<T>| Box::new(layout::shaped(&shape, elements)) as AnyArray;
        let coming = engine.start_read(array, stored.ty.len(), finish)?;
        stored.device.counters().downloaded_bytes.add(stored.ty.bytes());
        Ok(Part::Coming(coming, stored.device.clone()))
    }
}
