//! Lets a kernel run a few work-groups at a time, on windows of its arrays, for arrays that a device has no room for.
//!
//! ```text
//! int i = get_group_id(0) * span;           int i = (get_group_id(0) + first_group) * span;
//! out[i] = in[i + 1];                       out[i - out_from] = in[i + 1 - in_from];
//! ```
//!
//! Each group computes what it would have in a whole launch, so no bit of a result depends on where the pieces end.
//! Halos, carries and partial sums are no special case: they are what the kernel's [`Footprint`] says that it touches.
//!
//! A window is one stretch of an array, unless that would be too large. Then it has gaps: between the columns of a
//! transpose, or between the two ends of a periodic stencil.

mod survey;

use std::{cmp, ops::Range};

use rustc_hash::FxHashMap;

use crate::{
    footprint::{Footprint, Window},
    graph::{DType, Pointwise, Scalar, Site},
    kernel::{Access, Expr, ExprKind, Kernel, Pattern, Role, Substitution, Var, Variable},
    plan::{Argument, Buffer},
    target::Machine,
};

/// In so many parts a launch is looked at, to find the arrays whose windows need gaps.
const PROBES: usize = 16;
/// A window is too large if there is no room for so many like it.
const WINDOWS_AT_ONCE: usize = 8;

/// The kernel for pieces that have `room` bytes, and its footprint. One that can take no more arguments stays as it is.
pub fn for_pieces(
    kernel: &Kernel,
    site: Site,
    buffers: &[Buffer],
    machine: &Machine,
    room: usize,
) -> (Kernel, Footprint) {
    let mut footprint = survey::footprint(kernel, site);
    let sizes: Vec<_> = footprint.arrays.iter().map(|array| buffers[array.buffer.0].ty.bytes()).collect();
    choose_gaps(&mut footprint, kernel.groups, &sizes, room / WINDOWS_AT_ONCE);

    let mut variables = kernel.variables.clone();
    let mut parameter = |name: String, value: usize| {
        let role = Role::Number(Argument::Scalar(Scalar::new(value as i64)));
        variables.push(Variable { name, ty: DType::I64.into(), role });
        Expr::new(DType::I64, ExprKind::Var(Var(variables.len() - 1)))
    };
    let mut mover = Mover { first_group: parameter("first_group".into(), 0), windows: FxHashMap::default() };
    for (array, bytes) in footprint.arrays.iter().zip(sizes) {
        let pointers = kernel.variables.iter().enumerate().filter(|(_, x)| survey::buffer_of(x) == Some(array.buffer));
        let name = &pointers.clone().next().expect("the array is a parameter").1.name;
        let parts = ["from", "pitch", "gap"].iter().zip(array.arguments(&Window::plain(0..bytes)));
        let window: Vec<_> = parts.map(|(part, whole)| parameter(format!("{name}_{part}"), whole)).collect();
        mover.windows.extend(pointers.map(|(pointer, _)| (pointer, window.clone())));
    }
    let moved = Kernel { variables, body: mover.block(&kernel.body), ..*kernel };
    let arguments: Vec<_> = moved.parameters().into_iter().map(|(_, argument)| argument).collect();
    if arguments.len() > machine.max_argument_bytes.min(2040) / 8 {
        return (kernel.clone(), Footprint::opaque(&arguments, site));
    }
    (moved, footprint)
}

/// Lets an array's windows have gaps, if that halves one which is larger than `limit`: in the way that saves most.
fn choose_gaps(footprint: &mut Footprint, groups: usize, sizes: &[usize], limit: usize) {
    if sizes.iter().all(|&bytes| bytes <= limit) {
        return;
    }
    let step = groups.div_ceil(PROBES);
    let parts = (0..groups).step_by(step).map(|start| start..groups.min(start + step));
    let probes: Vec<_> = parts.map(|part| neediest(footprint, part, sizes)).collect();
    let measure = |footprint: &Footprint| -> Vec<_> {
        probes.iter().map(|group| footprint.windows(group.clone(), sizes)).collect()
    };
    let (plain, mut trial, mut best) = (measure(footprint), footprint.clone(), vec![0; sizes.len()]);
    for row_len in [None].into_iter().chain(footprint.factors().into_iter().map(Some)) {
        trial.arrays.iter_mut().for_each(|array| (array.has_gaps, array.row_len) = (true, row_len));
        let gapped = measure(&trial);
        for (number, array) in footprint.arrays.iter_mut().enumerate() {
            let pairs =
                plain.iter().zip(&gapped).map(|(plain, gapped)| (plain[number].bytes(), gapped[number].bytes()));
            let savings = pairs
                .filter(|&(plain, gapped)| plain > limit && plain / 2 > gapped)
                .map(|(plain, gapped)| plain - gapped);
            let saving = savings.fold(0, usize::saturating_add);
            if saving > best[number] {
                (best[number], array.has_gaps, array.row_len) = (saving, true, row_len);
            }
        }
    }
}

/// One of some work-groups that needs large windows, such as that in which an index wraps around.
fn neediest(footprint: &Footprint, mut groups: Range<usize>, sizes: &[usize]) -> Range<usize> {
    let need = |groups: &Range<usize>| {
        footprint.windows(groups.clone(), sizes).iter().map(Window::bytes).fold(0, usize::saturating_add)
    };
    while groups.len() > 1 {
        let middle = groups.start.midpoint(groups.end);
        groups = cmp::max_by_key(groups.start..middle, middle..groups.end, need);
    }
    groups
}

/// Rewrites statements for a piece.
struct Mover {
    first_group: Expr,
    /// For each variable that points to a buffer, the parameters that describe its window.
    windows: FxHashMap<usize, Vec<Expr>>,
}

impl Substitution for Mover {
    fn group(&self, id: &Expr) -> Expr {
        id + cast(&self.first_group, id)
    }

    fn moved(&self, Access { memory, at, pattern }: Access) -> Access {
        let window = self.windows.get(&memory.0).map_or(&[][..], Vec::as_slice);
        // A distance in the array as one in the window.
        let closed = |distance: Expr| match window {
            [_, pitch, gap] => &distance - &distance / cast(pitch, &distance) * cast(gap, &distance),
            _ => distance,
        };
        let pattern = match pattern {
            Pattern::Strided { stride, live } => Pattern::Strided { stride: closed(stride), live },
            // Lanes on both sides of a gap may seem to be side by side.
            Pattern::Creeping if window.len() > 1 => Pattern::Scattered,
            pattern => pattern,
        };
        let at = window.first().map_or(at.clone(), |from| closed(&at - cast(from, &at)));
        Access { memory, at, pattern }
    }
}

/// A number as the type of an index.
fn cast(number: &Expr, like: &Expr) -> Expr {
    Expr::apply(Pointwise::Cast(like.ty.dtype), &[number])
}
