//! The compiled versions of a function, and the search for one whose capacities suit a call's data.

use std::sync::{Arc, Mutex};

use arraze_compiler::{
    error::{Error, ErrorKind, Result},
    graph::{ArrayType, Graph},
    plan::Passing,
    staged::Layout,
    trace::{Sizing, Traced},
    tree::{Leaf, Structure},
};
use smallvec::SmallVec;

use super::Tracer;
use crate::{
    cache::Cache,
    lock,
    sizing::{self, Results},
};

/// How many versions of one function are kept.
const MAX_VERSIONS: usize = 256;

/// All that a version depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub structure: Structure,
    pub types: SmallVec<[ArrayType; 6]>,
    /// Empty for the interpreter, which is given row-major arrays.
    pub passing: SmallVec<[Passing; 6]>,
    /// Empty but for a group or a cluster.
    pub layouts: Vec<Layout>,
    /// That of an OpenCL device, which decides whether kernels may have to run in pieces.
    pub budget: usize,
    pub capacities: Vec<usize>,
    /// If set, the version computes only the result of this number.
    pub only: Option<usize>,
}

impl Key {
    pub fn new(structure: Structure, leaves: &[Leaf]) -> Key {
        let types = leaves.iter().map(Leaf::ty).collect();
        Key {
            structure,
            types,
            passing: SmallVec::new(),
            layouts: Vec::new(),
            budget: 0,
            capacities: Vec::new(),
            only: None,
        }
    }
}

/// A function, compiled for one key.
pub struct Version<Code> {
    pub code: Code,
    /// The structure of the tree that it returns.
    pub structure: Structure,
    pub sizing: Sizing,
}

pub struct Versions<Code>(Mutex<Cache<Key, Arc<Version<Code>>>>);

type Compile<'a, Code> = &'a dyn Fn(&Key, &Graph) -> Result<Code>;

impl<Code> Versions<Code> {
    pub fn new() -> Self {
        Versions(Mutex::new(Cache::new(MAX_VERSIONS)))
    }

    /// No lock is held while the user's function runs, since it may call this one. Threads that race each compile.
    pub fn get(&self, key: &Key, trace: &Tracer, compile: Compile<Code>) -> Result<Arc<Version<Code>>> {
        if let Some(known) = lock(&self.0).get(key) {
            return Ok(known);
        }
        let Traced { mut graph, result, sizing } = trace(&key.structure, &key.types, &key.capacities)?;
        if let Some(only) = key.only {
            graph.set_results(graph.results().iter().copied().skip(only).take(1).collect());
        }
        let version = Arc::new(Version { code: compile(key, &graph)?, structure: result, sizing });
        Ok(lock(&self.0).get_or_insert(key.clone(), version))
    }
}

/// Finds or makes the version for a key, and runs it on the arguments of one call.
pub type Run<'a, Code> = &'a mut dyn FnMut(&Key) -> Result<(Results, Arc<Version<Code>>)>;

/// The capacities to try next, if those that gave `results` were wrong.
pub fn needed_capacities<Code>(
    key: &Key,
    results: &Results,
    sizing: &Sizing,
    is_wrong: impl Fn(usize, usize) -> bool,
    run: Run<Code>,
) -> Result<Option<Vec<usize>>> {
    let is_fault = |error: &Error| error.kind() == ErrorKind::Fault;
    let (mut needed, mut is_spoiled) = (sizing.capacities.clone(), false);
    for (demand, result) in sizing::demands(sizing).enumerate() {
        let mut capacity = sizing::capacity(&results[result]);
        if capacity.as_ref().is_err_and(is_fault) {
            // The fault may come of too small a capacity. One in this demand alone cannot, as those before it are right.
            is_spoiled = true;
            capacity = sizing::capacity(&run(&Key { only: Some(result), ..key.clone() })?.0[0]);
        }
        match capacity {
            Ok(capacity) if is_wrong(capacity, needed[demand]) => needed[demand] = capacity,
            Ok(_) => continue,
            Err(error) if is_fault(&error) => break,
            Err(error) => return Err(error),
        }
        if is_spoiled {
            break;
        }
    }
    Ok((needed != sizing.capacities).then_some(needed))
}
