//! What tracing guarantees and [`infer`](crate::graph::infer) takes on trust, checked for graphs that come from files.

use crate::graph::{
    ArrayType, Body, Broken, Combiner, DType, Graph, Id, MAX_ELEMENTS, MAX_RANK, Op, Range, Region, RegionKind,
    UserLaunch, View, recursion::thread, require,
};

/// Checks `op` on operands of these types, so far that inferring its type is safe and tells the rest.
pub fn operation(op: &Op, operands: &[&ArrayType]) -> Result<(), Broken> {
    match op {
        Op::View(View::Slice(ranges)) | Op::Update(ranges) => {
            let is_modest = |range: &Range| range.start.max(range.step.unsigned_abs()) <= MAX_ELEMENTS;
            require(ranges.iter().all(is_modest), "a slice lies inside its array")
        }
        Op::Scatter(scatter) => require(scatter.axis < MAX_RANK, "a scatter indexes an axis that its array has"),
        Op::Scan(scan) => combiner(&scan.combiner, &operands.iter().map(|ty| ty.dtype).collect::<Vec<_>>()),
        Op::Region(region) => self::region(region),
        _ => Ok(()),
    }
}

/// Checks that each `Again` in `graph` calls the recursion around it, whose body is `around`.
pub fn recursions(graph: &Graph, around: Option<&Body>) -> Result<(), Broken> {
    for (_, node) in graph.nodes() {
        let Op::Region(region @ Region { kind, body }) = &node.op else { continue };
        if *kind == RegionKind::Again {
            let fits = |around: &Body| {
                parameters(around)[..around.arity()] == parameters(body) && results(around) == results(body)
            };
            require(around.is_some_and(fits), "a recursive call fits the function around it")?;
        }
        let around = if let RegionKind::Recurse(_) = kind { Some(body) } else { around };
        region.bodies().try_for_each(|body| recursions(body, around))?;
    }
    Ok(())
}

fn combiner(combiner: &Combiner, components: &[DType]) -> Result<(), Broken> {
    let fits = match (combiner, components) {
        (Combiner::Pointwise(op), &[dtype]) => {
            op.arity() == 2 && op.domain().contains(dtype) && op.result(dtype) == dtype
        }
        (Combiner::Function(body), _) => {
            let scalars: Vec<_> = components.iter().map(|&dtype| ArrayType::new(dtype, &[])).collect();
            let is_arithmetic = |op: &Op| matches!(op, Op::Parameter(_) | Op::Literal(_) | Op::Pointwise(_));
            body.nodes().all(|(_, node)| is_arithmetic(&node.op))
                && body.arity() == body.parameters().len()
                && parameters(body).into_iter().eq(scalars.iter().chain(&scalars))
                && results(body).into_iter().eq(&scalars)
        }
        (&Combiner::Affine(len), [first, ..]) => {
            len.checked_mul(len.saturating_add(1)) == Some(components.len())
                && components.iter().all(|dtype| dtype == first && dtype.is_float())
        }
        (Combiner::Segmented(inner), [others @ .., DType::Bool]) => return self::combiner(inner, others),
        _ => false,
    };
    require(fits, "a scan's function joins two of its elements into one")
}

fn region(Region { kind, body }: &Region) -> Result<(), Broken> {
    let is_alike = |other: &Body| other.arity() == body.arity() && parameters(other) == parameters(body);
    match kind {
        RegionKind::Loop(looping) => {
            require(looping.carried <= body.arity(), "a body takes the state")?;
            let decides = |test: &Body| is_alike(test) && matches!(results(test)[..], [ty] if ty.dtype == DType::Bool);
            require(looping.test.as_ref().is_none_or(decides), "a loop's test is a `bool` of the body's parameters")
        }
        RegionKind::Cond(otherwise) => {
            let is_alike = is_alike(otherwise) && results(otherwise) == results(body);
            require(is_alike && body.arity() == 0, "the sides of a branch have one signature")
        }
        RegionKind::Kernel(launch) => {
            require(body.parameters().ends_with(body.results()), "a kernel's outputs are its last operands")?;
            user_launch(launch)
        }
        RegionKind::Recurse(_) | RegionKind::Again => {
            let arguments = &parameters(body)[..body.arity()];
            require(arguments.first() == Some(&&thread()), "a recursion passes its thread first")?;
            let are_scalars = arguments.iter().chain(&results(body)).all(|ty| ty.rank() == 0);
            require(are_scalars, "a recursion takes and gives scalars")
        }
        _ => Err("derivatives and maps are expanded"),
    }
}

fn user_launch(UserLaunch { kernel, grid }: &UserLaunch) -> Result<(), Broken> {
    require(!kernel.name.contains('\0') && !kernel.source.contains('\0'), "a kernel has no NUL character")?;
    require((1..=3).contains(&grid.len()), "a grid has one to three extents")?;
    let tiles = |group: &[usize]| {
        group.len() == grid.len() && grid.iter().zip(group).all(|(items, &group)| items.checked_rem(group) == Some(0))
    };
    require(kernel.work_group.as_deref().is_none_or(tiles), "work-groups divide their grid")
}

fn parameters(graph: &Graph) -> Vec<&ArrayType> {
    types(graph, graph.parameters())
}

fn results(graph: &Graph) -> Vec<&ArrayType> {
    types(graph, graph.results())
}

fn types<'g>(graph: &'g Graph, ids: &[Id]) -> Vec<&'g ArrayType> {
    ids.iter().map(|&id| &graph[id].ty).collect()
}
