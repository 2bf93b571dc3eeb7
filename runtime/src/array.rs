//! Arrays on a device.

use std::{any::Any, fmt, marker::PhantomData, sync::Arc};

use arraze_compiler::{
    error::{Error, Result},
    graph::{ArrayType, HostArray, Shape},
    plan::Passing,
    trace::{Element, Expr},
    tree::{Arg, DeviceData, Flat, Leaf, Place, Tree},
    with_dtype,
};
use ndarray::{Array, ArrayD, Dimension, Ix0};

use crate::{
    Device,
    cluster::hadoop::filed,
    device::{Backend, offline},
    engine::Resident,
    group::Shards,
    io::shards::Mosaic,
    layout::{self, Bytes},
    residency::{Replicas, can_hold},
    sizing::Padding,
    stats::Held,
};

/// An immutable array on a device, perhaps still being computed. Clones share it, and the last one frees it.
pub struct DeviceArray<T, D>(Arc<Stored>, PhantomData<fn() -> (T, D)>);

/// The tree `X` with a [`DeviceArray`] for each `Expr`.
pub type OnDevice<X> = <X as Tree>::In<DevicePlace>;

#[doc(hidden)]
pub enum DevicePlace {}

impl Place for DevicePlace {
    type Array<T: Element, D: Dimension> = DeviceArray<T, D>;
    type Leaf = Arc<Stored>;

    fn array<T: Element, D: Dimension>(stored: Arc<Stored>) -> DeviceArray<T, D> {
        DeviceArray(stored, PhantomData)
    }
}

impl<T: Element, D: Dimension> DeviceArray<T, D> {
    /// Waits for the array and copies it to the host, in row-major order.
    pub fn to_ndarray(&self) -> Result<Array<T, D>> {
        self.0.trimmed()?.read().map(with_rank)
    }

    /// Its extents. This waits only for one that the device computes, as does passing the array to a function.
    pub fn dim(&self) -> Result<D::Pattern> {
        let mut dim = D::zeros(self.0.ty.rank());
        dim.slice_mut().copy_from_slice(self.0.shape()?);
        Ok(dim.into_pattern())
    }

    /// Waits for the array, and reports its fault, without copying it.
    pub fn wait(&self) -> Result<()> {
        self.0.wait()
    }

    /// The device that it was made on. Any other that is given it fetches a copy.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    pub(crate) fn stored(&self) -> &Arc<Stored> {
        &self.0
    }
}

impl<T: Element> DeviceArray<T, Ix0> {
    /// Waits for the number.
    pub fn to_scalar(&self) -> Result<T> {
        self.to_ndarray().map(Array::into_scalar)
    }
}

impl<T, D> Clone for DeviceArray<T, D> {
    fn clone(&self) -> Self {
        DeviceArray(self.0.clone(), PhantomData)
    }
}

impl<T, D> fmt::Debug for DeviceArray<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bound = if self.0.padding.is_some() { "at most " } else { "" };
        write!(f, "DeviceArray({bound}{} on {})", self.0.ty, self.0.device)
    }
}

impl<T: Element, D: Dimension> Arg<Expr<T, D>> for DeviceArray<T, D> {
    fn lend<'a>(this: &'a Self, flat: &mut Flat<Leaf<'a>>) {
        flat.leaves.push(Leaf::Device(this.0.as_argument()));
    }

    fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>)
    where
        Self: 'a,
    {
        flat.leaves.push(Leaf::Device(this.0.as_argument()));
    }
}

/// Gives an array the rank that its place in a tree declares.
pub(crate) fn with_rank<T, D: Dimension>(array: ArrayD<T>) -> Array<T, D> {
    array.into_dimensionality().expect("tracing checks every rank")
}

/// A [`DeviceArray`] without its Rust types.
pub struct Stored {
    /// If it has padding, its real elements are the first in a buffer of this type.
    pub(crate) ty: ArrayType,
    pub(crate) padding: Option<Box<Padding>>,
    pub(crate) contents: Contents,
    pub(crate) replicas: Replicas,
    pub(crate) device: Device,
}

#[derive(Clone)]
pub(crate) enum Contents {
    /// OpenCL has no buffer of size zero.
    Empty,
    Resident(Resident),
    /// A group's.
    Spread(Arc<Shards>),
    /// Hadoop's.
    Filed(Arc<Mosaic>),
    /// What the interpreter or a group would have computed, but for a fault.
    Spoiled(Error),
    Interpreted {
        array: HostArray,
        _held: Arc<Held>,
    },
}

impl Contents {
    pub(crate) fn resident(&self) -> Option<&Resident> {
        if let Contents::Resident(array) = self { Some(array) } else { None }
    }
}

impl DeviceData for Stored {
    fn ty(&self) -> ArrayType {
        self.ty.clone()
    }
}

impl Stored {
    pub(crate) fn new(device: &Device, ty: ArrayType, contents: Contents) -> Arc<Stored> {
        Arc::new(Stored { ty, padding: None, contents, replicas: Replicas::default(), device: device.clone() })
    }

    /// An array of an OpenCL device, which has a buffer unless it is empty.
    pub(crate) fn in_buffer(device: &Device, ty: ArrayType, buffer: Option<Resident>) -> Arc<Stored> {
        Stored::new(device, ty, buffer.map_or(Contents::Empty, Contents::Resident))
    }

    /// An array of the interpreter.
    pub(crate) fn interpreted(device: &Device, array: HostArray) -> Arc<Stored> {
        let (ty, held) = (array.ty(), device.counters().hold(array.ty().bytes()));
        Stored::new(device, ty, Contents::Interpreted { array, _held: Arc::new(held) })
    }

    /// A result of the interpreter or a group that gives `fault` to whoever reads it, as a device's would.
    pub(crate) fn spoiled(device: &Device, ty: ArrayType, fault: Error) -> Arc<Stored> {
        Stored::new(device, ty, Contents::Spoiled(fault))
    }

    fn shape(&self) -> Result<&Shape> {
        self.padding.as_ref().map_or(Ok(&self.ty.shape), |padding| padding.shape(&self.ty.shape))
    }

    /// The same array without padding, in the same buffer.
    pub(crate) fn trimmed(self: &Arc<Self>) -> Result<Arc<Stored>> {
        let Some(padding) = &self.padding else { return Ok(self.clone()) };
        if let Some(trimmed) = padding.trimmed.get() {
            return Ok(trimmed.clone());
        }
        let trimmed = self.first_elements(&ArrayType::new(self.ty.dtype, self.shape()?))?;
        Ok(padding.trimmed.get_or_init(|| trimmed).clone())
    }

    /// The array of type `ty` that its first elements make.
    pub(crate) fn first_elements(&self, ty: &ArrayType) -> Result<Arc<Stored>> {
        Ok(match (&self.contents, self.device.as_group()) {
            (Contents::Interpreted { array, .. }, _) => {
                let real = with_dtype!(ty.dtype, T => {
                    HostArray::new(layout::shaped(&ty.shape, array.as_slice::<T>()[..ty.len()].to_vec()))
                });
                Stored::interpreted(&self.device, real)
            }
            (Contents::Filed(array), _) => filed(&self.device, array.first_elements(ty)?),
            (Contents::Spread(shards), Some(group)) => group.trimmed(self, shards, ty)?,
            _ => Stored::in_buffer(&self.device, ty.clone(), self.resident().filter(|_| !ty.is_empty()).cloned()),
        })
    }

    /// If its lengths were spoiled then so was it, and it takes the fault to whoever is given it.
    fn as_argument(self: &Arc<Self>) -> Arc<Stored> {
        self.trimmed().unwrap_or_else(|_| self.clone())
    }

    /// What stands behind a [`Leaf::Device`].
    pub(crate) fn of(array: Arc<dyn DeviceData>) -> Arc<Stored> {
        (array as Arc<dyn Any + Send + Sync>).downcast().expect("no other type is a device array")
    }

    /// `leaf` on `device`: itself if it is there, and otherwise a copy.
    pub(crate) fn upload(device: &Device, leaf: Leaf) -> Result<Arc<Stored>> {
        match leaf {
            Leaf::Device(array) => Stored::of(array).on(device),
            leaf => Stored::through_host(device, leaf),
        }
    }

    /// A copy of `leaf` on `device`. One that is too large for the device starts out spilled.
    pub(crate) fn through_host(device: &Device, leaf: Leaf) -> Result<Arc<Stored>> {
        let ty = leaf.ty();
        match device.backend() {
            Backend::Offline => Err(offline("hold an array")),
            Backend::Group(group) => group.upload(device, leaf),
            Backend::Hadoop(driver) => driver.upload(device, leaf),
            Backend::Interpreter => {
                let array = to_host_array(leaf)?;
                device.counters().uploaded_bytes.add(ty.bytes());
                Ok(Stored::interpreted(device, array))
            }
            Backend::OpenCl(_) if ty.is_empty() => Ok(Stored::in_buffer(device, ty, None)),
            Backend::OpenCl(engine) => {
                let take = |bytes: Bytes| match can_hold(engine, ty.bytes()) {
                    true => engine.upload(bytes),
                    false => bytes.into_owner().map(Resident::spilled),
                };
                let buffer = match leaf {
                    Leaf::Borrowed(array) => take(layout::row_major(&*array)?),
                    // It may be a mapped file, which must not be copied.
                    Leaf::Owned(array) if layout::passing(&*array) == Passing::Dense => take(layout::give(array)?.1),
                    leaf => take(Bytes::from(to_host_array(leaf)?)),
                };
                Ok(Stored::in_buffer(device, ty, Some(buffer?)))
            }
        }
    }

    /// Its buffer, if it has one.
    pub(crate) fn resident(&self) -> Option<&Resident> {
        self.contents.resident()
    }

    /// Where its elements lie, if it is Hadoop's.
    pub(crate) fn mosaic(&self) -> Option<&Mosaic> {
        if let Contents::Filed(array) = &self.contents { Some(array) } else { None }
    }

    /// Its elements, which the interpreter holds.
    pub(crate) fn host_array(&self) -> Result<HostArray> {
        match &self.contents {
            Contents::Interpreted { array, .. } => Ok(array.clone()),
            Contents::Spoiled(fault) => Err(fault.clone()),
            _ => unreachable!("only the interpreter asks, and only of its own arrays"),
        }
    }

    /// Waits for it, and returns the fault that spoiled it.
    pub(crate) fn wait(&self) -> Result<()> {
        match (&self.contents, self.device.engine()) {
            (Contents::Resident(array), Some(engine)) => engine.check(array),
            (Contents::Spread(shards), _) => shards.here().try_for_each(|block| block.wait()),
            (Contents::Spoiled(fault), _) => Err(fault.clone()),
            _ => Ok(()),
        }
    }

    /// Waits for it and copies it to the host. `T` is the type of its elements.
    pub(crate) fn read<T: Element>(&self) -> Result<ArrayD<T>> {
        if let (Contents::Spread(shards), Some(group)) = (&self.contents, self.device.as_group()) {
            return group.read(shards, &self.ty);
        }
        let array = match (&self.contents, self.device.engine()) {
            (Contents::Interpreted { array, .. }, _) => layout::copy(array.get().view())?,
            (Contents::Filed(array), _) => layout::copy(array.read()?.get().view())?,
            (Contents::Resident(array), Some(engine)) => {
                layout::shaped(&self.ty.shape, engine.read(array, self.ty.len())?)
            }
            (Contents::Spoiled(fault), _) => return Err(fault.clone()),
            _ => layout::shaped(&self.ty.shape, Vec::new()),
        };
        self.device.counters().downloaded_bytes.add(self.ty.bytes());
        Ok(array)
    }
}

/// The elements of any argument, on the host and in row-major order.
pub(crate) fn to_host_array(leaf: Leaf) -> Result<HostArray> {
    let dtype = leaf.ty().dtype;
    match leaf {
        Leaf::Number(value) => Ok(value.into()),
        Leaf::Owned(array) => Ok(array.into_host_array()),
        Leaf::Borrowed(array) => {
            with_dtype!(dtype, T => layout::copy(array.host_view().get::<T>()).map(HostArray::new))
        }
        Leaf::Device(array) => with_dtype!(dtype, T => Stored::of(array).read::<T>().map(HostArray::new)),
    }
}
