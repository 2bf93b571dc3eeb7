//! Copies to the host that the program does not wait for at once.

use std::{any::Any, fmt};

use arraze_compiler::{
    error::Result,
    trace::Element,
    tree::{self, Arg, Leaf, Place, Structure, Tree},
    with_dtype,
};
use ndarray::{Array, ArrayD, Dimension, arr0};

use crate::{
    array::{Stored, with_rank},
    layout,
    opencl::Event,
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
/// Dropping it waits for the copy.
#[must_use = "only `wait` gives the arrays"]
pub struct Download<H> {
    parts: Result<Vec<Part>>,
    structure: Structure,
    assemble: fn(&Structure, Vec<AnyArray>) -> H,
}

impl<H> Download<H> {
    /// Whether `wait` would return at once.
    pub fn is_ready(&self) -> bool {
        self.parts.iter().flatten().all(|part| match part {
            Part::Here(_) => true,
            Part::Coming(copied, _) => copied.is_over(),
        })
    }

    /// Waits for the copy.
    pub fn wait(self) -> Result<H> {
        let arrays = self.parts?.into_iter().map(|part| match part {
            Part::Here(array) => Ok(array),
            Part::Coming(_, wait) => wait(),
        });
        Ok((self.assemble)(&self.structure, arrays.collect::<Result<_>>()?))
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
    Coming(Event, Box<dyn FnOnce() -> Result<AnyArray> + Send + Sync>),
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
        let ((checking, reading), shape) = (engine.start_read::<T>(array, stored.ty.len())?, stored.ty.shape.clone());
        stored.device.counters().downloaded_bytes.add(stored.ty.bytes());
        let copied = reading.event().clone();
        let wait = move || -> Result<AnyArray> {
            checking.map_or(Ok(()), |checking| checking.wait())?;
            Ok(Box::new(layout::shaped(&shape, reading.wait()?)))
        };
        Ok(Part::Coming(copied, Box::new(wait)))
    }
}
