//! The user's own OpenCL C, as a node.

use ndarray::Dimension;
use smallvec::smallvec;

use super::{
    IntoShape,
    closure::{Call, Closure},
    shape::Extents,
};
use crate::{
    graph::{ArrayType, Body, Graph, RegionKind, Shape, Site, UserKernel, UserLaunch},
    trace::{Mistake, Tracer, Value},
    tree::{Flat, Tree, disassemble},
};

/// OpenCL promises no more dimensions.
const MAX_GRID_RANK: usize = 3;

/// A user's own OpenCL C kernel. It is built as a program of its own, when a function that launches it is compiled.
///
/// Nothing fuses with it, and it has a derivative only inside [`custom_vjp`](super::custom_vjp) or
/// [`custom_jvp`](super::custom_jvp). Under [`vmap`](super::vmap) it is launched once for each row.
#[derive(Clone, Debug)]
pub struct Kernel(UserKernel);

impl Kernel {
    /// The kernel `name` in OpenCL C 1.2. Its parameters are `global` pointers: the inputs, then the outputs.
    ///
    /// # Safety
    /// In every launch it stays inside its arrays, leaves its inputs alone and has no race: nothing checks it. An array
    /// is aligned only as its elements are, and a launch may be given data that have failed a check.
    #[track_caller]
    #[allow(unsafe_code, reason = "it only passes an obligation on")]
    pub unsafe fn new(name: &str, source: &str) -> Kernel {
        Kernel(UserKernel { name: name.into(), source: source.into(), work_group: None, site: Site::caller() })
    }

    /// Fixes the work-group size, which is otherwise the driver's choice.
    pub fn with_work_group<const N: usize>(self, size: [usize; N]) -> Kernel {
        Kernel(UserKernel { work_group: Some(size.into_iter().collect()), ..self.0 })
    }

    /// Runs exactly `grid` work-items on row-major arrays. The outputs start as given. An error on `Device::host`.
    ///
    /// `get_global_id(k)` runs along extent `k` of the grid, which has at most three.
    #[track_caller]
    pub fn launch<D: Dimension, Y: Tree>(&self, grid: impl IntoShape<D>, inputs: impl Tree, outputs: Y) -> Y {
        let (call, grid) = (Call::of("launch"), IntoShape::extents(grid));
        let Flat { leaves: outputs, structure } = disassemble(&outputs);
        let operands = [&disassemble(&inputs).leaves[..], &outputs].concat();
        let grid = call.inspect(|t| self.checked_grid(t, &grid, &operands)).unwrap_or_default();
        let types = call.types(&operands);
        let results = types[operands.len() - outputs.len()..].to_vec();
        let closure =
            Closure { body: last_of(&types, outputs.len(), self.0.site), captures: Vec::new(), results, structure };
        let kind = RegionKind::Kernel(Box::new(UserLaunch { kernel: self.0.clone(), grid }));
        closure.tree(call.region(kind, &closure, [&operands[..], &[]], &closure.results))
    }

    fn checked_grid(&self, t: &mut Tracer, grid: &Extents, operands: &[Value]) -> Result<Shape, Mistake> {
        let lengths = grid.lengths(t)?;
        let is_padded =
            lengths.iter().any(|length| length.actual.is_some()) || operands.iter().any(|&x| t.input(x).is_padded());
        let grid: Shape =
            if lengths.is_empty() { smallvec![1] } else { lengths.iter().map(|length| length.bound).collect() };
        let UserKernel { name, source, work_group, .. } = &self.0;
        let tiles = |group: &Shape| {
            group.len() == grid.len()
                && grid.iter().zip(group).all(|(items, &group): (&usize, _)| items.checked_rem(group) == Some(0))
        };
        let label = if name.contains('\0') || source.contains('\0') {
            "its name or its source has a NUL character".to_owned()
        } else if is_padded {
            "the extents of its grid and its arrays must be known while tracing".to_owned()
        } else if grid.len() > MAX_GRID_RANK {
            format!("the grid is {grid:?}, but one has at most {MAX_GRID_RANK} extents")
        } else if let Some(group) = work_group.as_ref().filter(|group| !tiles(group)) {
            format!("work-groups of {group:?} do not divide the grid {grid:?}")
        } else {
            return Ok(grid);
        };
        Err(t.mistake(format!("cannot launch the kernel `{}`", name.escape_debug()), label, &[]))
    }
}

/// The function that returns the last `count` of its arguments.
fn last_of(types: &[ArrayType], count: usize, site: Site) -> Body {
    let mut graph = Graph::default();
    let parameters: Vec<_> = types.iter().map(|ty| graph.add_parameter(ty.clone(), site)).collect();
    graph.set_results(parameters[types.len() - count..].to_vec());
    Body::new(graph, types.len())
}
