//! The path of a call, once its Rust types are gone: find or make the version for its arguments, and run that.

mod versions;

use std::sync::{Arc, Mutex, OnceLock};

use arraze_compiler::{
    error::{Error, ErrorKind, Result},
    graph::{ArrayType, DType, Graph, HostArray, Op, Scalar},
    interpret::interpret,
    pipeline::{self, Optimised},
    plan::Passing,
    split::split,
    staged::Layout,
    target::{Machine, Rewriting},
    trace::Traced,
    transform::with_blame,
    tree::{Flat, Leaf, Structure},
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use self::versions::{Key, Run, Version, Versions, needed_capacities};
use crate::{
    Device, Explanation,
    array::Stored,
    cluster::hadoop::{Driver, Submitted},
    device::{Backend, offline},
    engine::{Engine, Executable, Input, Settings},
    group::{Divided, Group, layout_of},
    layout, lock,
    sizing::{self, Results},
};

/// Runs the user's function for arguments of this structure and these types, with these capacities.
pub type Tracer<'a> = dyn Fn(&Structure, &[ArrayType], &[usize]) -> Result<Traced> + 'a;

/// The compiled versions of one function.
pub struct Dispatcher {
    pub device: Device,
    pub machine: Machine,
    pub level: Rewriting,
    /// Whether each version has a last result that tells where a NaN or an infinity came from.
    pub finite_check: bool,
    /// Whether its graphs come rewritten, as the tasks of a group do.
    is_rewritten: bool,
    interpreted: Versions<Graph>,
    divided: Versions<Divided>,
    submitted: Versions<Submitted>,
    executables: Versions<Executable>,
    /// The literals of the first version. Any other that a later one has depends on the arguments.
    first_literals: OnceLock<FxHashSet<Scalar>>,
    /// What the latest call needed, and so the guess for the next.
    capacities: Mutex<Vec<usize>>,
}

impl Dispatcher {
    /// One with no version yet.
    pub fn new(device: Device, machine: Machine, level: Rewriting, finite_check: bool) -> Arc<Dispatcher> {
        Arc::new(Dispatcher { finite_check, is_rewritten: false, ..Dispatcher::for_rewritten(device, machine, level) })
    }

    /// One for graphs that have been rewritten at `level` already.
    pub fn for_rewritten(device: Device, machine: Machine, level: Rewriting) -> Dispatcher {
        Dispatcher {
            device,
            machine,
            level,
            finite_check: false,
            is_rewritten: true,
            interpreted: Versions::new(),
            divided: Versions::new(),
            submitted: Versions::new(),
            executables: Versions::new(),
            first_literals: OnceLock::new(),
            capacities: Mutex::default(),
        }
    }

    /// See [`Jit::call`](crate::Jit::call).
    pub fn call(&self, arguments: Flat<Leaf>, trace: &Tracer) -> Result<Flat<Arc<Stored>>> {
        match self.device.backend() {
            Backend::OpenCl(engine) => self.enqueue(engine, arguments, trace),
            Backend::Interpreter => self.interpret(arguments, trace),
            Backend::Group(group) => self.divide(group, arguments, trace),
            Backend::Hadoop(driver) => self.submit(driver, arguments, trace),
            Backend::Offline => Err(offline("run a function")),
        }
    }

    /// See [`Jit::explain`](crate::Jit::explain).
    pub fn explain(&self, arguments: Flat<Leaf>, trace: &Tracer) -> Result<Explanation> {
        let types: Vec<_> = arguments.leaves.iter().map(Leaf::ty).collect();
        let passing: Vec<_> = arguments.leaves.iter().map(passing).collect();
        let traced = trace(&arguments.structure, &types, &self.capacities())?.graph;
        let optimised = self.optimise(&traced)?;
        let plan = pipeline::compile(&optimised, &passing, &self.machine)?;
        let staged = match self.device.backend() {
            Backend::Group(group) => {
                vec![split(&optimised.graph, &self.layouts(group, &arguments.leaves), &group.team)]
            }
            Backend::Hadoop(driver) => driver.stages(&optimised.graph, &driver.layouts(&arguments.leaves)),
            _ => Vec::new(),
        };
        Ok(Explanation::new(traced.pruned(), optimised, plan).with_stages(staged))
    }

    /// The capacities of the latest call.
    pub fn capacities(&self) -> Vec<usize> {
        lock(&self.capacities).clone()
    }

    fn optimise(&self, traced: &Graph) -> Result<Optimised> {
        if self.is_rewritten {
            return Ok(Optimised { graph: traced.clone(), level: self.level, rules: Vec::new() });
        }
        let optimised = pipeline::optimise(traced, self.level)?;
        Ok(if self.finite_check { Optimised { graph: with_blame(&optimised.graph), ..optimised } } else { optimised })
    }

    fn enqueue(&self, engine: &Engine, mut arguments: Flat<Leaf>, trace: &Tracer) -> Result<Flat<Arc<Stored>>> {
        let mut key = Key { budget: engine.budget(), ..Key::new(arguments.structure, &arguments.leaves) };
        let mut inputs = SmallVec::<[Input; 8]>::new();
        for leaf in &mut arguments.leaves {
            let (passing, input) = self.prepare(leaf)?;
            key.passing.push(passing);
            inputs.push(input);
        }
        let compile = |key: &Key, graph: &Graph, inputs: &[Input]| {
            let optimised = self.optimise(graph)?;
            let mut plan = pipeline::compile(&optimised, &key.passing, &self.machine)?;
            if !engine.has_room_for(&plan) {
                plan = pipeline::compile_streamed(
                    &optimised,
                    &key.passing,
                    &self.machine,
                    key.budget.min(engine.max_buffer_bytes()),
                )?;
            }
            let literals = literals(&optimised.graph);
            let varying = &literals - self.first_literals.get_or_init(|| literals.clone());
            let settings = Settings { level: self.level, machine: &self.machine, varying: &varying };
            let vary = |variants: &_| pipeline::compile_variants(&optimised, &key.passing, &self.machine, variants);
            Executable::choose(engine, plan, &vary, &settings, inputs)
        };
        self.with_right_capacities(key, &mut |key| {
            let version = self.executables.get(key, trace, &|key, graph| compile(key, graph, &inputs))?;
            let mut results = Results::new();
            let keep = |ty: &ArrayType, buffer| results.push(Stored::in_buffer(&self.device, ty.clone(), buffer));
            if version.sizing.capacities.is_empty() {
                version.code.run(engine, &mut inputs, keep)?;
            } else {
                version.code.run(engine, &mut inputs.iter().map(Input::lend).collect::<Vec<_>>(), keep)?;
            }
            Ok((results, version))
        })
    }

    fn divide(&self, group: &Group, arguments: Flat<Leaf>, trace: &Tracer) -> Result<Flat<Arc<Stored>>> {
        let key =
            Key { layouts: self.layouts(group, &arguments.leaves), ..Key::new(arguments.structure, &arguments.leaves) };
        let compile = |key: &Key, graph: &Graph| {
            let machine = Some(self.machine.clone()).filter(|machine| *machine != self.device.target().into());
            Ok(Divided::new(group, &self.optimise(graph)?.graph, &key.layouts, self.level, machine))
        };
        self.with_right_capacities(key, &mut |key| {
            let version = self.divided.get(key, trace, &compile)?;
            Ok((version.code.run(&self.device, group, &arguments.leaves)?, version))
        })
    }

    fn submit(&self, driver: &Driver, arguments: Flat<Leaf>, trace: &Tracer) -> Result<Flat<Arc<Stored>>> {
        let key =
            Key { layouts: driver.layouts(&arguments.leaves), ..Key::new(arguments.structure, &arguments.leaves) };
        let compile = |key: &Key, graph: &Graph| {
            Ok(Submitted::new(driver.stages(&self.optimise(graph)?.graph, &key.layouts), self.level))
        };
        self.with_right_capacities(key, &mut |key| {
            let version = self.submitted.get(key, trace, &compile)?;
            Ok((version.code.run(&self.device, driver, &arguments.leaves)?, version))
        })
    }

    fn layouts(&self, group: &Group, arguments: &[Leaf]) -> Vec<Layout> {
        arguments.iter().map(|leaf| layout_of(leaf, &self.device, group)).collect()
    }

    /// Runs the function, and again for as long as it turns out to have been traced with the wrong capacities.
    fn with_right_capacities<Code>(&self, mut key: Key, run: Run<Code>) -> Result<Flat<Arc<Stored>>> {
        key.capacities = self.capacities();
        let mut round = 0;
        loop {
            let (mut leaves, version) = run(&key)?;
            let Version { structure, sizing, .. } = &*version;
            // Each round settles one more demand, unless a custom kernel answers differently each time.
            let is_wrong =
                |needed: usize, given: usize| needed > given || needed < given && round <= sizing.capacities.len();
            if let Some(needed) = needed_capacities(&key, &leaves, sizing, is_wrong, run)? {
                lock(&self.capacities).clone_from(&needed);
                (key.capacities, round) = (needed, round + 1);
                continue;
            }
            if !sizing.is_fixed() {
                sizing::attach_lengths(&mut leaves, sizing);
            }
            return Ok(Flat { leaves, structure: structure.clone() });
        }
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
        let key = Key::new(arguments.structure, &arguments.leaves);
        let inputs = arguments.leaves.into_iter().map(|leaf| match leaf {
            Leaf::Number(value) => Ok(HostArray::from(value)),
            leaf => Stored::upload(&self.device, leaf)?.host_array(),
        });
        let inputs = inputs.collect::<Result<Vec<_>>>();
        self.with_right_capacities(key, &mut |key| {
            let version = self.interpreted.get(key, trace, &|_, graph| Ok(self.optimise(graph)?.graph))?;
            let graph = &version.code;
            let results = match inputs.as_ref().map_err(Error::clone).and_then(|inputs| interpret(graph, inputs)) {
                Ok(results) => results.into_iter().map(|array| Stored::interpreted(&self.device, array)).collect(),
                Err(error) if error.kind() == ErrorKind::Fault => {
                    let spoiled = |&id| Stored::spoiled(&self.device, graph[id].ty.clone(), error.clone());
                    graph.results().iter().map(spoiled).collect()
                }
                Err(error) => return Err(error),
            };
            Ok((results, version))
        })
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
