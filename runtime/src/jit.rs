//! Functions that are compiled when they are called.

use std::{fmt, sync::Arc};

use arraze_compiler::{
    error::Result,
    graph::{ArrayType, Site},
    pipeline::optimise,
    target::{Rewriting, Target},
    trace::{Traced, trace},
    tree::{self, Arg, Flat, Leaf, Signature, Structure, Traceable},
};

use crate::{
    Device, Explanation, OnDevice,
    array::{DevicePlace, Stored, to_host_array},
    debug::{finite, gradients::Checker},
    dispatch::{Dispatcher, Tracer},
};

/// A function on a device, named by its signature: `Jit<fn(Expr1<f32>) -> Expr0<f32>>`. Clones share its cache.
///
/// It is traced and compiled at its first call with each combination of shapes, layouts and static values, of which it
/// remembers the latest 256. New shapes seldom need a new program from the driver.
pub struct Jit<S> {
    function: Arc<dyn Function<S>>,
    dispatcher: Arc<Dispatcher>,
}

/// [`Traceable`] without its bound on `S`, which would spread to every struct that holds a `Jit`.
pub(crate) trait Function<S>: Send + Sync {
    fn trace(&self, structure: &Structure, types: &[ArrayType], capacities: &[usize], site: Site) -> Result<Traced>;
}

/// The user's Rust code, as against a file.
struct Native<F>(F);

impl<S: Signature, F: Traceable<S> + Send + Sync> Function<S> for Native<F> {
    fn trace(&self, structure: &Structure, types: &[ArrayType], capacities: &[usize], site: Site) -> Result<Traced> {
        trace(&self.0, structure, types, capacities, site)
    }
}

impl<S: Signature> Jit<S> {
    pub(crate) fn new(device: Device, function: impl Traceable<S> + Send + Sync + 'static) -> Jit<S> {
        Jit::of(device, Arc::new(Native(function)), Rewriting::default())
    }

    pub(crate) fn of(device: Device, function: Arc<dyn Function<S>>, level: Rewriting) -> Jit<S> {
        let machine = device.target().into();
        Jit { function, dispatcher: Dispatcher::new(device, machine, level, finite::is_requested()) }
    }

    /// The function as it is traced for such arguments, and its level of rewriting.
    pub(crate) fn traced(&self, structure: &Structure, types: &[ArrayType], site: Site) -> Result<(Traced, Rewriting)> {
        Ok((self.function.trace(structure, types, &[], site)?, self.dispatcher.level))
    }

    /// Enqueues the function and returns its results, which are perhaps still being computed.
    ///
    /// Several arguments go in a tuple. It is done with borrowed ndarrays on return, and so may wait for the kernels
    /// that read a large one; it never waits for an owned ndarray, a device array or a number. A function that makes an array
    /// whose length has no bound, as [`expand`](crate::expand) does, waits for that length.
    #[track_caller]
    pub fn call(&self, args: impl Arg<S::Params>) -> Result<OnDevice<S::Output>> {
        let site = Site::caller();
        let trace = |structure: &_, types: &_, capacities: &_| self.function.trace(structure, types, capacities, site);
        let arguments = tree::flatten(args);
        let results = if self.dispatcher.finite_check {
            self.call_checked(arguments, &trace)
        } else {
            self.dispatcher.call(arguments, &trace)
        };
        let results = results.map_err(|error| error.or_at(site))?;
        Ok(tree::assemble::<S::Output, DevicePlace>(&results.structure, results.leaves))
    }

    /// Compiles for these arguments' shapes and layouts. It reads no element, builds nothing and runs nothing.
    #[track_caller]
    pub fn explain(&self, args: impl Arg<S::Params>) -> Result<Explanation> {
        let site = Site::caller();
        let trace = |structure: &_, types: &_, capacities: &_| self.function.trace(structure, types, capacities, site);
        self.dispatcher.explain(tree::flatten(args), &trace)
    }

    /// The same function at another level of rewriting.
    pub fn with_rewriting(self, level: Rewriting) -> Self {
        let Dispatcher { device, machine, finite_check, .. } = &*self.dispatcher;
        Jit {
            dispatcher: Dispatcher::new(device.clone(), machine.clone(), level, *finite_check),
            function: self.function,
        }
    }

    /// The same function scheduled for another target, within this device's limits: GPU kernels on a CPU.
    pub fn with_target(self, target: Target) -> Self {
        let Dispatcher { device, level, finite_check, .. } = &*self.dispatcher;
        Jit {
            dispatcher: Dispatcher::new(device.clone(), device.fit(target), *level, *finite_check),
            function: self.function,
        }
    }

    /// The same function, whose calls fail if a result holds a NaN or an infinity, and quote the line that made it.
    ///
    /// A value that `select` discards is no error, nor is an infinity that the function itself spells. Checked calls
    /// wait for their results and do about twice the work. `ARRAZE_CHECK_FINITE=1` makes this the default.
    pub fn with_finite_check(self, on: bool) -> Self {
        let Dispatcher { device, machine, level, .. } = &*self.dispatcher;
        Jit { dispatcher: Dispatcher::new(device.clone(), machine.clone(), *level, on), function: self.function }
    }

    /// Compares the derivatives of every float result in every float argument with finite differences at `args`.
    ///
    /// It checks forward and reverse mode, and each mixture of them up to `order`, to a relative error of about `1e-6`.
    /// A mismatch is an [`ErrorKind::Fault`](crate::ErrorKind::Fault). It runs on the interpreter, in `f64` even if the
    /// function has `f32`, so choose small arguments, away from kinks.
    #[track_caller]
    pub fn check_gradients(&self, args: impl Arg<S::Params>, order: usize) -> Result<()> {
        let (site, Flat { leaves, structure }) = (Site::caller(), tree::flatten(args));
        let types: Vec<_> = leaves.iter().map(Leaf::ty).collect();
        let traced = self.function.trace(&structure, &types, &self.dispatcher.capacities(), site)?.graph;
        let arguments = leaves.into_iter().map(to_host_array).collect::<Result<Vec<_>>>()?;
        let names = &tree::parameter_names::<S>(&structure);
        Checker { level: self.dispatcher.level, names, site }.check(&traced, &arguments, order)
    }

    fn call_checked(&self, arguments: Flat<Leaf>, trace: &Tracer) -> Result<Flat<Arc<Stored>>> {
        let (structure, types) =
            (arguments.structure.clone(), arguments.leaves.iter().map(Leaf::ty).collect::<Vec<_>>());
        let mut results = self.dispatcher.call(arguments, trace)?;
        let last = results.leaves.pop().expect("a checked function has one more result");
        let Some(blame) = finite::read_blame(&last)? else { return Ok(results) };
        let optimised =
            optimise(&trace(&structure, &types, &self.dispatcher.capacities())?.graph, self.dispatcher.level)?;
        Err(finite::fault(blame, &optimised.graph, &tree::parameter_names::<S>(&structure)))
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
