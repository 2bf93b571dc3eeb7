//! Gathers, scatters and checks.

use super::value::{Value, generate, reserve};
use crate::{
    error::{Report, Result},
    graph::{ArrayType, DType, Fault, Gather, HostArray, Pointwise, Scatter, Site},
};

pub fn check(fault: &Fault, site: Site, x: &Value, holds: &Value) -> Result<Value> {
    let mut reader = holds.reader();
    if (0..holds.layout.len()).all(|_| reader.read() != 0) {
        Ok(x.clone())
    } else {
        Err(Report::fault(fault, site).into())
    }
}

pub fn gather(gather: &Gather, source: &Value, indices: &[&Value], ty: &ArrayType) -> Result<HostArray> {
    let (kept, along): (Vec<_>, Vec<_>) =
        gather.0.iter().enumerate().filter_map(|(axis, along)| Some((axis, (*along)?))).unzip();
    let starts = source.viewed(source.layout.select(&kept).broadcast(&ty.shape, &along));
    let mut starts = starts.reader();
    let mut indices: Vec<_> =
        gather.indexed_axes().zip(indices).map(|(axis, x)| (axis, x.dtype(), x.reader())).collect();
    generate(ty, &mut || {
        let distances = indices.iter_mut().map(|(axis, dtype, index)| {
            let position = dtype.integer(index.read()).clamp(0, source.layout.shape[*axis] as i128 - 1);
            position as isize * source.layout.stride(*axis)
        });
        starts.read_beyond(distances.sum())
    })
}

/// Floats are joined in `f64`.
pub fn scatter(scatter: Scatter, [base, indices, updates]: [&Value; 3], ty: &ArrayType) -> Result<HostArray> {
    let op = scatter.join();
    let wide = if ty.dtype.is_float() { DType::F64 } else { ty.dtype };
    let convert = |from, to, word| Pointwise::Cast(to).on_words(from, [word, 0, 0]);
    let (bins, count) = (ty.shape[scatter.axis], indices.layout.shape[scatter.axis]);
    let width: usize = ty.shape[scatter.axis + 1..].iter().product();

    let [mut old, mut index, mut update] = [base, indices, updates].map(Value::reader);
    let mut totals = reserve::<u64>(ty)?;
    totals.resize_with(ty.len(), || convert(ty.dtype, wide, old.read()));
    for batch in totals.chunks_mut(bins * width) {
        for _ in 0..count {
            let bin = usize::try_from(indices.dtype().integer(index.read())).ok().filter(|&bin| bin < bins);
            for column in 0..width {
                let update = convert(ty.dtype, wide, update.read());
                if let Some(total) = bin.map(|bin| &mut batch[bin * width + column]) {
                    *total = op.on_words(wide, [*total, update, 0]);
                }
            }
        }
    }
    let mut totals = totals.into_iter();
    generate(ty, &mut || convert(wide, ty.dtype, totals.next().unwrap_or_default()))
}
