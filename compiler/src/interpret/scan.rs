//! Scans, as a balanced tree of the combiner, and sorts.

use super::{
    Value, interpret,
    layout::Layout,
    value::{generate, reserve},
};
use crate::{
    error::Result,
    graph::{ArrayType, Axes, Graph, HostArray, Scan, Site, Sort},
};

pub fn scan(scan: &Scan, site: Site, operands: &[&Value]) -> Result<HostArray> {
    let arguments: Vec<_> = operands.iter().map(|x| x.to_array()).collect::<Result<_>>()?;
    let mut tree = Graph::default();
    let arrays: Vec<_> = arguments.iter().map(|array| tree.add_parameter(array.ty(), site)).collect();
    let prefixes = tree.at(site).pairwise_scan(&scan.combiner, &arrays, scan.axis)[scan.component];
    let result = if scan.is_total { tree.at(site).last(prefixes, scan.axis) } else { prefixes };
    tree.set_results(vec![result]);
    Ok(interpret(&tree, &arguments)?.remove(0))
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
