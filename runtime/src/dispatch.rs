//! The path of a call, once its Rust types are gone: find or make the version for its arguments, and run that.

use std::sync::{Arc, Mutex, OnceLock};

use arraze_compiler::{
    error::{ErrorKind, Result},
    graph::{ArrayType, DType, Graph, HostArray, Op, Scalar},
    interpret::interpret,
    pipeline::{self, Optimised},
    plan::Passing,
    target::{Machine, Rewriting},
    trace::Traced,
    transform::with_blame,
    tree::{Flat, Leaf, Structure},
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::{
    Device, Explanation,
    array::Stored,
    cache::Cache,
    device::{Backend, offline},
    engine::{Engine, Executable, Input, Settings},
    layout, lock,
};

/// How many versions of one function are kept.
const MAX_VERSIONS: usize = 256;

/// Runs the user's function for arguments of this structure and these types.
pub type Tracer<'a> = dyn Fn(&Structure, &[ArrayType]) -> Result<Traced> + 'a;

/// The compiled versions of one function.
pub struct Dispatcher {
    pub device: Device,
    pub machine: Machine,
    pub level: Rewriting,
    /// Whether each version has a last result that tells where a NaN or an infinity came from.
    pub finite_check: bool,
    interpreted: Versions<Graph>,
    executables: Versions<Executable>,
    /// The literals of the first version. Any other that a later one has depends on the arguments.
    first_literals: OnceLock<FxHashSet<Scalar>>,
}

/// All that a version depends on.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    structure: Structure,
    types: SmallVec<[ArrayType; 6]>,
    /// Empty for the interpreter, which is given row-major arrays.
    passing: SmallVec<[Passing; 6]>,
}

impl Key {
    fn new(structure: Structure, leaves: &[Leaf]) -> Key {
        Key { structure, types: leaves.iter().map(Leaf::ty).collect(), passing: SmallVec::new() }
    }
}

/// For each key, the code and the structure of the tree that it returns.
struct Versions<Code>(Mutex<Cache<Key, Arc<(Code, Structure)>>>);

impl<Code> Versions<Code> {
    fn new() -> Self {
        Versions(Mutex::new(Cache::new(MAX_VERSIONS)))
    }

    /// No lock is held while the user's function runs, since it may call this one. Threads that race each compile.
    fn get(&self, key: Key, compile: impl FnOnce(&Key) -> Result<(Code, Structure)>) -> Result<Arc<(Code, Structure)>> {
        if let Some(known) = lock(&self.0).get(&key) {
            return Ok(known);
        }
        let version = Arc::new(compile(&key)?);
        Ok(lock(&self.0).get_or_insert(key, version))
    }
}

impl Dispatcher {
    /// One with no version yet.
    pub fn new(device: Device, machine: Machine, level: Rewriting, finite_check: bool) -> Arc<Dispatcher> {
        let (interpreted, executables) = (Versions::new(), Versions::new());
        Arc::new(Dispatcher {
            device,
            machine,
            level,
            finite_check,
            interpreted,
            executables,
            first_literals: OnceLock::new(),
        })
    }

    /// See [`Jit::call`](crate::Jit::call).
    pub fn call(&self, arguments: Flat<Leaf>, trace: &Tracer) -> Result<Flat<Arc<Stored>>> {
        match self.device.backend() {
            Backend::OpenCl(engine) => self.enqueue(engine, arguments, trace),
            Backend::Interpreter => self.interpret(arguments, trace),
            Backend::Offline => Err(offline("run a function")),
        }
    }

    /// See [`Jit::explain`](crate::Jit::explain).
    pub fn explain(&self, arguments: Flat<Leaf>, trace: &Tracer) -> Result<Explanation> {
        let types: Vec<_> = arguments.leaves.iter().map(Leaf::ty).collect();
        let passing: Vec<_> = arguments.leaves.iter().map(passing).collect();
        let traced = trace(&arguments.structure, &types)?.graph;
        let optimised = self.optimise(&traced)?;
        let plan = pipeline::compile(&optimised, &passing, &self.machine)?;
        Ok(Explanation::new(traced.pruned(), optimised, plan))
    }

    fn optimise(&self, traced: &Graph) -> Result<Optimised> {
        let optimised = pipeline::optimise(traced, self.level)?;
        Ok(if self.finite_check { Optimised { graph: with_blame(&optimised.graph), ..optimised } } else { optimised })
    }

    fn enqueue(&self, engine: &Engine, mut arguments: Flat<Leaf>, trace: &Tracer) -> Result<Flat<Arc<Stored>>> {
        let mut key = Key::new(arguments.structure, &arguments.leaves);
        let mut inputs = SmallVec::<[Input; 8]>::new();
        for leaf in &mut arguments.leaves {
            let (passing, input) = self.prepare(leaf)?;
            key.passing.push(passing);
            inputs.push(input);
        }
        let version = self.executables.get(key, |key| {
            let Traced { graph, result } = trace(&key.structure, &key.types)?;
            let optimised = self.optimise(&graph)?;
            let plan = pipeline::compile(&optimised, &key.passing, &self.machine)?;
            let literals = literals(&optimised.graph);
            let varying = &literals - self.first_literals.get_or_init(|| literals.clone());
            let settings = Settings { level: self.level, machine: &self.machine, varying: &varying };
            Ok((Executable::new(engine, plan, &settings)?, result))
        })?;
        let (executable, structure) = &*version;
        let mut leaves = SmallVec::new();
        executable
            .run(engine, &mut inputs, |ty, buffer| leaves.push(Stored::in_buffer(&self.device, ty.clone(), buffer)))?;
        Ok(Flat { leaves, structure: structure.clone() })
    }

    /// Turns a leaf into an input. What the leaf owned moves, so that it can be freed after its last use.
    fn prepare<'a>(&self, leaf: &'a mut Leaf) -> Result<(Passing, Input<'a>)> {
        let on_host = |(passing, bytes)| (passing, Input::Host(bytes));
        if let Leaf::Borrowed(array) = leaf {
            return layout::lend(&**array).map(on_host);
        }
        match std::mem::replace(leaf, Leaf::Number(Scalar::zero(DType::Bool))) {
            Leaf::Number(value) => Ok((Passing::Number, Input::Number(value))),
            Leaf::Owned(array) => layout::give(array).map(on_host),
            leaf => {
                let buffer = Stored::upload(&self.device, leaf)?.resident().cloned();
                Ok((Passing::Dense, buffer.map_or(Input::Nothing, Input::Resident)))
            }
        }
    }

    fn interpret(&self, arguments: Flat<Leaf>, trace: &Tracer) -> Result<Flat<Arc<Stored>>> {
        let version = self.interpreted.get(Key::new(arguments.structure, &arguments.leaves), |key| {
            let Traced { graph, result } = trace(&key.structure, &key.types)?;
            Ok((self.optimise(&graph)?.graph, result))
        })?;
        let (graph, structure) = &*version;
        let inputs = arguments.leaves.into_iter().map(|leaf| match leaf {
            Leaf::Number(value) => Ok(HostArray::from(value)),
            leaf => Stored::upload(&self.device, leaf)?.host_array(),
        });
        let leaves = match inputs.collect::<Result<Vec<_>>>().and_then(|inputs| interpret(graph, &inputs)) {
            Ok(results) => results.into_iter().map(|array| Stored::interpreted(&self.device, array)).collect(),
            Err(error) if error.kind() == ErrorKind::Fault => {
                let spoiled = |&id| Stored::spoiled(&self.device, graph[id].ty.clone(), error.clone());
                graph.results().iter().map(spoiled).collect()
            }
            Err(error) => return Err(error),
        };
        Ok(Flat { leaves, structure: structure.clone() })
    }
}

fn literals(graph: &Graph) -> FxHashSet<Scalar> {
    graph.nodes().filter_map(|(_, node)| if let Op::Literal(value) = node.op { Some(value) } else { None }).collect()
}

/// What [`Dispatcher::prepare`] would answer.
fn passing(leaf: &Leaf) -> Passing {
    match leaf {
        Leaf::Number(_) => Passing::Number,
        Leaf::Borrowed(array) => layout::passing(&**array),
        Leaf::Owned(array) => layout::passing(&**array),
        Leaf::Device(_) => Passing::Dense,
    }
}
