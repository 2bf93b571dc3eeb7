//! Evaluates a graph on the host, one node after another.
//!
//! This is the definition that kernels are tested against, and it is the `host` device. It shares no index arithmetic
//! with the passes that make kernels, so that a mistake there is not repeated here.
//!
//! Nothing is fused: each computed node is an array, freed after its last use. Broadcasts, permutations and slices
//! copy nothing, and a pointwise operation on broadcast operands is computed once for all their repeats.

mod control;
mod indexing;
mod layout;
mod recursion;
mod reduce;
mod scan;
#[cfg(test)]
mod tests;
mod value;

use smallvec::{SmallVec, smallvec};

use crate::{
    error::{ErrorKind, Report, Result},
    graph::{
        ArrayType, Axes, Body, Builder, DType, Graph, HostArray, Id, Node, Op, PadMode, Pointwise, Range, Region,
        RegionKind, Scan, Site, View,
    },
};
use layout::Layout;
pub use value::Value;
use value::{assemble, generate};

/// The results of `graph` on `arguments`, which must have the types of its parameters.
pub fn interpret(graph: &Graph, arguments: &[HostArray]) -> Result<Vec<HostArray>> {
    interpret_watched(graph, arguments, &mut |_, _| Ok(()))
}

/// As [`interpret`], showing `watch` the value of each live node in turn. An error from it ends the run.
pub fn interpret_watched(
    graph: &Graph,
    arguments: &[HostArray],
    watch: &mut dyn FnMut(Id, &Value) -> Result<()>,
) -> Result<Vec<HostArray>> {
    let declared = graph.parameters().iter().map(|&id| graph[id].ty.clone());
    assert!(declared.eq(arguments.iter().map(HostArray::ty)), "bug in arraze: arguments do not match parameters");
    let arguments: Vec<Value> = arguments.iter().cloned().map(Value::from).collect();
    run_watched(graph, &arguments, watch)?.iter().map(Value::to_array).collect()
}

/// The results of a body.
fn run(graph: &Graph, arguments: &[Value]) -> Result<Vec<Value>> {
    run_watched(graph, arguments, &mut |_, _| Ok(()))
}

fn run_watched(
    graph: &Graph,
    arguments: &[Value],
    watch: &mut dyn FnMut(Id, &Value) -> Result<()>,
) -> Result<Vec<Value>> {
    let mut uses_left = graph.use_counts();
    // A token holds all the results of its node.
    let mut values: Vec<SmallVec<[Value; 1]>> = vec![SmallVec::new(); uses_left.len()];
    for (id, node) in graph.nodes() {
        if uses_left[id.index()] == 0 {
            continue;
        }
        let operands = || node.operands.iter().map(|operand| &values[operand.index()][0]);
        values[id.index()] = match &node.op {
            Op::Region(region) => evaluate_region(region, &operands().cloned().collect::<Vec<_>>(), node.site)?.into(),
            Op::Scanner(scanner) => scan::scanner(scanner, node.site, operands().cloned().collect())?.into(),
            op => {
                let value = match op {
                    Op::Output(number, _) => values[node.operands[0].index()][*number].clone(),
                    _ => evaluate(node, &operands().collect::<SmallVec<[_; 4]>>(), arguments)?,
                };
                watch(id, &value)?;
                smallvec![value]
            }
        };
        for operand in &node.operands {
            uses_left[operand.index()] -= 1;
            if uses_left[operand.index()] == 0 {
                values[operand.index()].clear();
            }
        }
    }
    Ok(graph.results().iter().map(|result| values[result.index()][0].clone()).collect())
}

/// The same function of the same arguments, computing and returning `f64` wherever `graph` has `f32`.
///
/// Its results show how far those of `graph` are from the formula's.
pub fn widened(graph: &Graph) -> Graph {
    let widen = |builder: &mut Builder, x: Id| match builder.ty(x).dtype {
        DType::F32 => builder.apply(Pointwise::Cast(DType::F64), &[x]),
        _ => x,
    };
    let mut wide = graph.rebuild(|builder, id, operands| {
        let operands: Vec<_> = operands.iter().map(|&x| widen(builder, x)).collect();
        match &graph[id].op {
            Op::Pointwise(Pointwise::Cast(DType::F32)) => builder.apply(Pointwise::Cast(DType::F64), &operands),
            Op::Region(region) => {
                builder.add(Op::Region(region.map_bodies(|body| widened_throughout(body))), &operands)
            }
            Op::Output(number, ty) => builder.add(Op::Output(*number, wide_type(ty)), &operands),
            Op::Scan(scan) => {
                let combiner = scan.combiner.map_body(|body| Body::new(widened(body), body.arity()));
                builder.add(Op::Scan(Scan { combiner, ..*scan }), &operands)
            }
            op => builder.add(op.clone(), &operands),
        }
    });
    let results = wide.results().to_vec().into_iter().map(|x| widen(&mut wide.at(Site::caller()), x)).collect();
    wide.set_results(results);
    wide
}

/// As [`widened`], taking `f64` for `f32` too.
pub fn widened_throughout(graph: &Graph) -> Graph {
    let mut wide = Graph::default();
    let declare = |&id: &Id| wide.add_parameter(wide_type(&graph[id].ty), graph[id].site);
    let parameters: Vec<Id> = graph.parameters().iter().map(declare).collect();
    let results = wide.at(Site::caller()).inline(&widened(graph), &parameters);
    wide.set_results(results);
    wide
}

fn wide_type(ty: &ArrayType) -> ArrayType {
    ArrayType::new(if ty.dtype == DType::F32 { DType::F64 } else { ty.dtype }, &ty.shape)
}

fn evaluate_region(Region { kind, body }: &Region, operands: &[Value], site: Site) -> Result<Vec<Value>> {
    match kind {
        RegionKind::Loop(looping) => control::repeat(looping, body, operands),
        RegionKind::Cond(otherwise) => control::branch(body, otherwise, operands),
        RegionKind::Kernel(launch) => Err(Report::new(ErrorKind::Device, "the `host` device cannot run OpenCL C")
            .with_label(launch.kernel.site, "this kernel needs a driver")
            .into()),
        RegionKind::Recurse(lanes) => recursion::recurse(lanes, body, operands, site),
        _ => unreachable!("`optimise` expands the other regions"),
    }
}

fn evaluate(node: &Node, operands: &[&Value], arguments: &[Value]) -> Result<Value> {
    let ty = &node.ty;
    let whole = || Layout::row_major(&ty.shape);
    Ok(match &node.op {
        Op::Parameter(number) => arguments[*number].clone(),
        Op::Literal(value) | Op::Size(value) => HostArray::from(*value).into(),
        Op::Constant(array) => array.clone().into(),
        _ if ty.is_empty() => generate(ty, &mut || 0)?.into(),
        Op::Iota(_) => {
            let mut count = 0..;
            generate(ty, &mut || count.next().unwrap_or_default())?.into()
        }
        Op::Pointwise(op) => pointwise(*op, operands, ty)?,
        Op::View(view) => viewed(view, operands[0], ty)?,
        Op::Concatenate(axis) => {
            let mut pieces = operands.iter().scan(0, |end, &part| {
                let range = Range::new(*end, part.layout.shape[*axis]);
                *end += range.len;
                Some((whole().slice_axis(*axis, range), part.clone()))
            });
            assemble(ty, &mut pieces)?.into()
        }
        Op::Update(ranges) => {
            let pieces = [(whole(), operands[0].clone()), (whole().slice(ranges), operands[1].clone())];
            assemble(ty, &mut pieces.into_iter())?.into()
        }
        Op::Gather(gather) => indexing::gather(gather, operands[0], &operands[1..], ty)?.into(),
        Op::Scatter(scatter) => indexing::scatter(*scatter, [operands[0], operands[1], operands[2]], ty)?.into(),
        Op::Tabulate(_) => unreachable!("it is made for kernels alone"),
        Op::Check(fault) => indexing::check(fault, node.site, operands[0], operands[1])?,
        Op::Reduce(reducer, axes) => reduce::reduce(*reducer, axes, operands, ty)?.into(),
        Op::Scan(scan) => scan::scan(scan, node.site, operands)?,
        Op::Sort(sort) => scan::sort(*sort, operands[0], ty)?,
        Op::Contract(labels) => reduce::contract(labels, operands[0], operands[1], ty)?.into(),
        Op::Region(_) | Op::Scanner(_) | Op::Output(..) | Op::Placeholder(..) => {
            unreachable!("`{}` is no single array", node.op)
        }
    })
}

fn pointwise(op: Pointwise, operands: &[&Value], ty: &ArrayType) -> Result<Value> {
    let varying: Axes = (0..ty.rank()).filter(|&axis| !operands.iter().all(|x| x.layout.repeats_along(axis))).collect();
    let distinct: SmallVec<[_; 3]> = operands.iter().map(|x| x.viewed(x.layout.select(&varying))).collect();
    let mut readers: Vec<_> = distinct.iter().map(Value::reader).collect();
    let dtype = operands[operands.len() - 1].dtype();
    let computed = generate(&ArrayType::new(ty.dtype, &distinct[0].layout.shape), &mut || {
        let words = match &mut readers[..] {
            [a] => [a.read(), 0, 0],
            [a, b] => [a.read(), b.read(), 0],
            [a, b, c] => [a.read(), b.read(), c.read()],
            _ => unreachable!("an operation has one to three operands"),
        };
        op.on_words(dtype, words)
    })?;
    let computed = Value::from(computed);
    Ok(computed.viewed(computed.layout.broadcast(&ty.shape, &varying)))
}

fn viewed(view: &View, x: &Value, ty: &ArrayType) -> Result<Value> {
    Ok(match view {
        View::Broadcast { shape, axes } => x.viewed(x.layout.broadcast(shape, axes)),
        View::Permute(axes) => x.viewed(x.layout.select(axes)),
        View::Slice(ranges) => x.viewed(x.layout.slice(ranges)),
        View::Reshape(shape) => match x.layout.reshape(shape) {
            Some(layout) => x.viewed(layout),
            None => Value::from(x.to_array()?).viewed(Layout::row_major(shape)),
        },
        &View::Pad { axis, before, after, mode } => {
            let len = x.layout.shape[axis];
            let piece = |to, from, count| {
                let place = Layout::row_major(&ty.shape).slice_axis(axis, Range::new(to, count));
                (place, x.viewed(x.layout.clone().slice_axis(axis, Range::new(from, count))))
            };
            let border = (0..before).chain(before + len..before + len + after);
            let border = border.map(|to| piece(to, repeated(mode, to as isize - before as isize, len as isize), 1));
            assemble(ty, &mut border.chain([piece(before, 0, len)]))?.into()
        }
    })
}

/// The position in an axis of `len` elements that is repeated at `outside`.
fn repeated(mode: PadMode, outside: isize, len: isize) -> usize {
    let inside = match mode {
        PadMode::Edge => outside.clamp(0, len - 1),
        PadMode::Wrap => outside.rem_euclid(len),
        PadMode::Reflect => {
            let period = (2 * len - 2).max(1);
            outside.rem_euclid(period).min((-outside).rem_euclid(period))
        }
    };
    inside as usize
}
