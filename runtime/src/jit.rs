//! Functions that are compiled when they are called.

use std::{fmt, sync::Arc};

use arraze_compiler::{
    error::Result,
    graph::{ArrayType, Site},
    target::{Rewriting, Target},
    trace::{Traced, trace},
    tree::{self, Arg, Signature, Structure, Traceable},
};

use crate::{Device, Explanation, OnDevice, array::DevicePlace, dispatch::Dispatcher};

/// A function on a device, named by its signature: `Jit<fn(Expr1<f32>) -> Expr0<f32>>`. Clones share its cache.
///
/// It is traced and compiled at its first call with each combination of shapes, layouts and static values, of which it
/// remembers the latest 256. New shapes seldom need a new program from the driver.
pub struct Jit<S> {
    function: Arc<dyn Function<S>>,
    dispatcher: Arc<Dispatcher>,
}

/// [`Traceable`] without its bound on `S`, which would spread to every struct that holds a `Jit`.
trait Function<S>: Send + Sync {
    fn trace(&self, structure: &Structure, types: &[ArrayType], site: Site) -> Result<Traced>;
}

impl<S: Signature, F: Traceable<S> + Send + Sync> Function<S> for F {
    fn trace(&self, structure: &Structure, types: &[ArrayType], site: Site) -> Result<Traced> {
        trace(self, structure, types, site)
    }
}

impl<S: Signature> Jit<S> {
    pub(crate) fn new(device: Device, function: impl Traceable<S> + Send + Sync + 'static) -> Jit<S> {
        let machine = device.target().into();
        Jit { function: Arc::new(function), dispatcher: Dispatcher::new(device, machine, Rewriting::default()) }
    }

    /// Enqueues the function and returns its results, which are perhaps still being computed.
    ///
    /// Several arguments go in a tuple. It is done with borrowed ndarrays on return, and so may wait for the kernels
    /// that read a large one; it never waits for an owned ndarray, a device array or a number.
    #[track_caller]
    pub fn call(&self, args: impl Arg<S::Params>) -> Result<OnDevice<S::Output>> {
        let site = Site::caller();
        let trace = |structure: &_, types: &_| self.function.trace(structure, types, site);
        let results = self.dispatcher.call(tree::flatten(args), &trace)?;
        Ok(tree::assemble::<S::Output, DevicePlace>(&results.structure, results.leaves))
    }

    /// Compiles for these arguments' shapes and layouts. It reads no element, builds nothing and runs nothing.
    #[track_caller]
    pub fn explain(&self, args: impl Arg<S::Params>) -> Result<Explanation> {
        let site = Site::caller();
        self.dispatcher.explain(tree::flatten(args), &|structure, types| self.function.trace(structure, types, site))
    }

    /// The same function at another level of rewriting.
    pub fn with_rewriting(self, level: Rewriting) -> Self {
        let Dispatcher { device, machine, .. } = &*self.dispatcher;
        Jit { dispatcher: Dispatcher::new(device.clone(), machine.clone(), level), function: self.function }
    }

    /// The same function scheduled for another target, within this device's limits: GPU kernels on a CPU.
    pub fn with_target(self, target: Target) -> Self {
        let Dispatcher { device, level, .. } = &*self.dispatcher;
        Jit { dispatcher: Dispatcher::new(device.clone(), device.fit(target), *level), function: self.function }
    }
}

impl<S> Clone for Jit<S> {
    fn clone(&self) -> Self {
        Jit { function: self.function.clone(), dispatcher: self.dispatcher.clone() }
    }
}

impl<S> fmt::Debug for Jit<S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Dispatcher { device, level, .. } = &*self.dispatcher;
        f.debug_struct("Jit").field("device", device).field("rewriting", level).finish_non_exhaustive()
    }
}
