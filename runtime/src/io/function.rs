//! Functions as files. A loaded one stands in for tracing, so it is called as any other is.

use std::{fs, io, path::Path, sync::Arc};

use arraze_compiler::{
    error::Report,
    file::{Function, Interface},
    graph::{ArrayType, Graph, Id, Site},
    pipeline::optimise,
    trace::{Sizing, Traced},
    tree::{self, Flat, Leaf, Names, Slot, Structure, Word},
};

use super::{failure, invalid, replace};
use crate::{Arg, Device, ErrorKind, Jit, Result, Signature, Tree, jit};

/// Writes `function`, compiled for the shapes of `args`, for [`load_function`]. It reads no element of them.
///
/// The file holds the graph with its derivatives taken, its rewrites made and its constants. It holds no kernel text
/// but the user's own, so it runs on any device, and with later releases of arraze.
///
/// It is an error if the function takes a [`Static`](crate::Static), or makes an array whose length has no bound, as
/// [`expand`](crate::expand) does.
#[track_caller]
pub fn save_function<S: Signature>(path: impl AsRef<Path>, function: &Jit<S>, args: impl Arg<S::Params>) -> Result<()> {
    let (site, path, Flat { leaves, structure }) = (Site::caller(), path.as_ref(), tree::flatten(args));
    let refusal = |problem: &str, advice: &str| {
        let report = Report::new(ErrorKind::Trace, format!("a function that {problem} cannot be saved"));
        Err(report.with_label(site, "saved here").with_note(advice).into())
    };
    if structure.has_setting() {
        return refusal("takes a `Static`", "let a closure capture the value");
    }
    let types: Vec<_> = leaves.iter().map(Leaf::ty).collect();
    let (Traced { graph, result, sizing }, level) = function.traced(&structure, &types, site)?;
    if !sizing.capacities.is_empty() {
        return refusal("makes an array whose length has no bound", "`filter` an array of the greatest length instead");
    }
    let saved = Function {
        graph: optimise(&graph, level)?.graph,
        level,
        arguments: Interface { names: tree::parameter_names::<S>(&structure), words: structure.words().collect() },
        results: Interface { names: tree::leaf_names::<S::Output>("result", &result), words: result.words().collect() },
        padded_axes: sizing.padded_axes,
    };
    saved.encode().and_then(|bytes| replace(path, |file| file.write_all(&bytes))).map_err(failure("write", path))
}

/// Reads a function that [`save_function`] wrote, to run on `device`.
///
/// `S` is the signature that it had: `load_function::<fn(Expr1<f32>) -> Expr0<f32>>(..)`. A struct needs only the same
/// fields, and `ExprD` stands for any rank. Calls must pass the shapes, `usize`s and `bool`s that it was saved for.
///
/// A damaged file is an error. So is one that holds a [`Kernel`](crate::Kernel): see [`load_function_with_kernels`].
pub fn load_function<S: Signature>(path: impl AsRef<Path>, device: &Device) -> Result<Jit<S>> {
    load(path.as_ref(), device, |graph| match graph.user_kernel() {
        None => Ok(()),
        Some(kernel) => Err(invalid(format!(
            "it holds the OpenCL C kernel `{}`, which nothing can check: if you trust it, use \
             `load_function_with_kernels`",
            kernel.name.escape_debug()
        ))),
    })
}

/// As [`load_function`], for a function that may launch kernels which its author wrote in OpenCL C.
///
/// # Safety
/// Each such kernel meets the conditions of [`Kernel::new`](crate::Kernel::new). On a CPU it can reach all the memory
/// of this process, so trust the file as you would a library.
#[allow(unsafe_code, reason = "it only passes an obligation on")]
pub unsafe fn load_function_with_kernels<S: Signature>(path: impl AsRef<Path>, device: &Device) -> Result<Jit<S>> {
    load(path.as_ref(), device, |_| Ok(()))
}

fn load<S: Signature>(path: &Path, device: &Device, vet: fn(&Graph) -> io::Result<()>) -> Result<Jit<S>> {
    let read = || {
        let function = Function::decode(&fs::read(path)?)?;
        let graph = &function.graph;
        vet(graph)?;
        let arguments = Side { saved: &function.arguments, graph, ids: graph.parameters() }.fit(S::name_arrays)?;
        let results = Side { saved: &function.results, graph, ids: graph.results() };
        let result = results.fit(|names| names.within("result", S::Output::name_leaves))?;
        Ok(Loaded { function, arguments, result })
    };
    let loaded = read().map_err(failure("read", path))?;
    let level = loaded.function.level;
    Ok(Jit::of(device.clone(), Arc::new(loaded), level))
}

/// The parameters or the results of a saved function.
struct Side<'a> {
    saved: &'a Interface,
    graph: &'a Graph,
    ids: &'a [Id],
}

impl Side<'_> {
    /// The structure with which the Rust type that `walk` visits holds just these arrays.
    fn fit(&self, walk: impl FnOnce(&mut Names<'_>)) -> io::Result<Structure> {
        let Interface { names, words } = self.saved;
        // Under the wrong type, any number could be taken for the length of a `Vec`.
        let (mut unread, longest) = (words.iter(), names.len() + words.len());
        let answer = |kind, _: &str| match (kind, unread.next()) {
            (Word::Length, Some(&len)) => len.min(longest),
            (_, word) => word.copied().unwrap_or(0),
        };
        let Flat { leaves: slots, structure } = Names::survey(walk, answer);

        let array = |position: usize| names.get(position).map(|name| (name, &self.graph[self.ids[position]].ty));
        for position in 0..slots.len().max(names.len()) {
            let problem = match (array(position), slots.get(position)) {
                (Some((name, ty)), Some(slot)) if *name == slot.name && slot.admits(ty) => continue,
                (Some((name, ty)), Some(slot)) => {
                    format!("its {name} is {ty}, where the signature has {}", slotted(slot))
                }
                (Some((name, ty)), None) => format!("its {name} is {ty}, which the signature lacks"),
                (None, slot) => format!("it lacks the signature's {}", slot.map(slotted).unwrap_or_default()),
            };
            return Err(invalid(problem));
        }
        if !structure.words().eq(words.iter().copied()) {
            return Err(invalid("its `Vec`s, `usize`s and `bool`s are not those of the signature"));
        }
        Ok(structure)
    }
}

fn slotted(Slot { name, dtype, rank }: &Slot) -> String {
    format!("{name}: Expr{}<{dtype}>", rank.map_or("D".into(), |rank| rank.to_string()))
}

/// A function that fits its signature, and the structures of its trees.
struct Loaded {
    function: Function,
    arguments: Structure,
    result: Structure,
}

impl<S> jit::Function<S> for Loaded {
    fn trace(&self, structure: &Structure, types: &[ArrayType], _: &[usize], site: Site) -> Result<Traced> {
        let Function { graph, arguments, padded_axes, .. } = &self.function;
        let saved = graph.parameters().iter().map(|&id| &graph[id].ty);
        let label = if *structure != self.arguments {
            let given: Vec<_> = structure.words().collect();
            format!("its lengths of `Vec`s and its static values are {given:?}, but were {:?}", arguments.words)
        } else if let Some((name, (given, saved))) =
            arguments.names.iter().zip(types.iter().zip(saved)).find(|(_, (given, saved))| given != saved)
        {
            format!("{name} is {given}, but was {saved}")
        } else {
            let sizing = Sizing { padded_axes: padded_axes.clone(), ..Sizing::default() };
            return Ok(Traced { graph: graph.clone(), result: self.result.clone(), sizing });
        };
        let report = Report::new(ErrorKind::Trace, "this function was saved for other arguments");
        Err(report.with_label(site, label).with_note("save it once for each set of shapes").into())
    }
}
