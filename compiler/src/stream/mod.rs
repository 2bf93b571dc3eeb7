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
//! A window is one stretch of an array. Where groups read two places far apart, as a periodic stencil does at its ends
//! and `x - x[0]` everywhere, it is two, which costs each access a comparison.

mod survey;

use rustc_hash::FxHashMap;

use crate::{
    footprint::Footprint,
    graph::{DType, Pointwise, Scalar, Site},
    kernel::{Access, Expr, ExprKind, Kernel, Pattern, Role, Statement, Var, Variable},
    plan::{Argument, Buffer},
    target::Machine,
};

/// In so many parts a launch is looked at, to find the arrays of which it reads two places.
const PROBES: usize = 16;

/// The kernel for pieces, and its footprint. One with no room for more arguments stays as it is.
pub fn for_pieces(kernel: &Kernel, buffers: &[Buffer], machine: &Machine, site: Site) -> (Kernel, Footprint) {
    let mut footprint = survey::footprint(kernel, site);
    choose_seams(&mut footprint, kernel.groups, buffers);
    let arguments: Vec<_> = kernel.parameters().into_iter().map(|(_, argument)| argument).collect();
    let added: usize = footprint.arrays.iter().map(|array| array.arguments()).sum();
    if arguments.len() + 1 + added > machine.max_argument_bytes.min(2040) / 8 {
        return (kernel.clone(), Footprint::opaque(&arguments, site));
    }

    let mut variables = kernel.variables.clone();
    let mut parameter = |name: String| {
        let role = Role::Number(Argument::Scalar(Scalar::zero(DType::I64)));
        variables.push(Variable { name, ty: DType::I64.into(), role });
        Expr::new(DType::I64, ExprKind::Var(Var(variables.len() - 1)))
    };
    let mut mover = Mover { first_group: parameter("first_group".into()), windows: FxHashMap::default() };
    for array in &footprint.arrays {
        let pointers = kernel.variables.iter().enumerate().filter(|(_, x)| survey::buffer_of(x) == Some(array.buffer));
        let name = &pointers.clone().next().expect("the array is a parameter").1.name;
        let parts = ["from", "seam", "gap"].iter().take(array.arguments());
        let window: Vec<_> = parts.map(|part| parameter(format!("{name}_{part}"))).collect();
        mover.windows.extend(pointers.map(|(pointer, _)| (pointer, window.clone())));
    }
    (Kernel { variables, body: mover.block(&kernel.body), ..*kernel }, footprint)
}

/// Gives a second stretch to each array that is only read, if that halves the window of some part of the launch.
fn choose_seams(footprint: &mut Footprint, groups: usize, buffers: &[Buffer]) {
    let sizes: Vec<_> = footprint.arrays.iter().map(|array| buffers[array.buffer.0].ty.bytes()).collect();
    footprint.arrays.iter_mut().for_each(|array| array.has_seam = !array.is_written);
    let (mut gains, step) = (vec![false; sizes.len()], groups.div_ceil(PROBES));
    for start in (0..groups).step_by(step) {
        for (gains, window) in gains.iter_mut().zip(footprint.windows(start..groups.min(start + step), &sizes)) {
            *gains |= window.1.start - window.0.end > window.bytes();
        }
    }
    footprint.arrays.iter_mut().zip(gains).for_each(|(array, gains)| array.has_seam = gains);
}

/// Rewrites statements for a piece.
struct Mover {
    first_group: Expr,
    /// For each variable that points to a buffer, the parameters that describe its window.
    windows: FxHashMap<usize, Vec<Expr>>,
}

impl Mover {
    fn block(&self, statements: &[Statement]) -> Vec<Statement> {
        statements.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(&self, statement: &Statement) -> Statement {
        match statement {
            Statement::Let(var, value) => Statement::Let(*var, self.expr(value)),
            Statement::Assign(var, value) => Statement::Assign(*var, self.expr(value)),
            Statement::Store(access, value) => Statement::Store(self.access(access), self.expr(value)),
            Statement::Atomic(reducer, access, value) => {
                Statement::Atomic(*reducer, self.access(access), self.expr(value))
            }
            &Statement::For { counter, ref start, ref end, ref step, unroll, ref body } => {
                let [start, end, step] = [start, end, step].map(|x| self.expr(x));
                Statement::For { counter, start, end, step, unroll, body: self.block(body) }
            }
            Statement::Forever(body) => Statement::Forever(self.block(body)),
            Statement::If(test, body) => Statement::If(self.expr(test), self.block(body)),
            Statement::Break | Statement::Barrier => statement.clone(),
        }
    }

    fn expr(&self, expr: &Expr) -> Expr {
        let each = |operands: &[Expr]| operands.iter().map(|x| self.expr(x)).collect();
        let kind = match &*expr.kind {
            ExprKind::GroupId => return expr + cast(&self.first_group, expr),
            ExprKind::Var(_) | ExprKind::Literal(_) | ExprKind::Constant(_) => return expr.clone(),
            ExprKind::LocalId | ExprKind::LaneNumbers => return expr.clone(),
            ExprKind::Splat(x) => ExprKind::Splat(self.expr(x)),
            ExprKind::Pick(half, x) => ExprKind::Pick(*half, self.expr(x)),
            ExprKind::Lane(x, lane) => ExprKind::Lane(self.expr(x), *lane),
            ExprKind::Join(parts) => ExprKind::Join(each(parts)),
            ExprKind::Apply(op, operands) => ExprKind::Apply(*op, each(operands)),
            ExprKind::Index(op, a, b) => ExprKind::Index(*op, self.expr(a), self.expr(b)),
            ExprKind::Load(access) => ExprKind::Load(self.access(access)),
        };
        Expr::new(expr.ty, kind)
    }

    fn access(&self, Access { memory, at, pattern }: &Access) -> Access {
        let (at, window) = (self.expr(at), self.windows.get(&memory.0).map_or(&[][..], Vec::as_slice));
        let pattern = match pattern {
            Pattern::Run { live } => Pattern::Run { live: self.expr(live) },
            Pattern::Strided { stride, live } => Pattern::Strided { stride: self.expr(stride), live: self.expr(live) },
            // Lanes on both sides of a seam may seem to be side by side.
            Pattern::Creeping if window.len() > 1 => Pattern::Scattered,
            Pattern::Whole | Pattern::Aligned | Pattern::Creeping | Pattern::Scattered => pattern.clone(),
        };
        let at = match window {
            [from] => &at - cast(from, &at),
            [from, seam, gap] => {
                let is_first = Expr::apply(Pointwise::Lt, &[&at, &cast(seam, &at)]);
                let [near, far] = [from.clone(), from + gap].map(|start| cast(&start, &at));
                &at - Expr::apply(Pointwise::Select, &[&is_first, &near, &far])
            }
            _ => at,
        };
        Access { memory: *memory, at, pattern }
    }
}

/// A number as the type of an index.
fn cast(number: &Expr, like: &Expr) -> Expr {
    Expr::apply(Pointwise::Cast(like.ty.dtype), &[number])
}
