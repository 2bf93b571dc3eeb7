//! Scans, as a balanced tree of the combiner, and sorts.

use super::{
    Value,
    layout::Layout,
    run,
    value::{generate, reserve},
};
use crate::{
    error::Result,
    graph::{ArrayType, Axes, Builder, Combiner, Graph, Id, Scan, Scanner, Site, Sort},
};

pub fn scan(scan: &Scan, site: Site, operands: &[&Value]) -> Result<Value> {
    let build = |b: &mut Builder, arrays: &[Id]| {
        vec![components(b, &scan.combiner, arrays, scan.axis, scan.is_total)[scan.component]]
    };
    Ok(evaluate(operands.iter().copied().cloned().collect(), site, build)?.remove(0))
}

pub fn scanner(scanner: &Scanner, site: Site, operands: Vec<Value>) -> Result<Vec<Value>> {
    let Scanner { elements, combine, shape, axis, is_total } = scanner;
    evaluate(operands, site, |b, sources| {
        let sources: Vec<Id> = sources.iter().map(|&x| b.lead(x, shape)).collect();
        let arrays = b.on_elements(elements, &sources, shape);
        components(b, &Combiner::Function(combine.clone()), &arrays, *axis, *is_total)
    })
}

fn components(b: &mut Builder, combiner: &Combiner, arrays: &[Id], axis: usize, is_total: bool) -> Vec<Id> {
    let prefixes = b.pairwise_scan(combiner, arrays, axis);
    prefixes.into_iter().map(|y| if is_total { b.last(y, axis) } else { y }).collect()
}

/// The values of the nodes that `build` makes of the arguments.
fn evaluate(
    arguments: Vec<Value>,
    site: Site,
    build: impl FnOnce(&mut Builder, &[Id]) -> Vec<Id>,
) -> Result<Vec<Value>> {
    let mut graph = Graph::default();
    let parameter = |x: &Value| graph.add_parameter(ArrayType::new(x.dtype(), &x.layout.shape), site);
    let parameters: Vec<Id> = arguments.iter().map(parameter).collect();
    let results = build(&mut graph.at(site), &parameters);
    graph.set_results(results);
    run(&graph, &arguments)
}

pub fn sort(Sort { axis, gives_positions }: Sort, x: &Value, ty: &ArrayType) -> Result<Value> {
    // Lanes are read and written with the sorted axis last.
    let order: Axes = (0..ty.rank()).filter(|&other| other != axis).chain([axis]).collect();
    let (lanes, dtype, len) = (x.viewed(x.layout.select(&order)), x.dtype(), ty.shape[axis]);
    let (mut reader, mut lane) = (lanes.reader(), reserve::<(u64, u64)>(&ArrayType::new(dtype, &[len]))?);
    let is_nan = |word| dtype.compare(word, word).is_none();
    let sorted = generate(&ArrayType::new(ty.dtype, &lanes.layout.shape), &mut || {
        if lane.is_empty() {
            lane.extend((0..len as u64).map(|position| (reader.read(), position)));
            lane.sort_by(|&(a, _), &(b, _)| dtype.compare(a, b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b))));
            lane.reverse();
        }
        lane.pop().map_or(0, |(element, position)| if gives_positions { position } else { element })
    })?;
    let layout = Layout::row_major(sorted.shape()).broadcast(&ty.shape, &order);
    Ok(Value::from(sorted).viewed(layout))
}
