//! Reverse mode: linearises a function, then runs its linear part backwards.
//!
//! `d1 = mul d0 c; d2 = sum d1` becomes `c1 = broadcast c2; c0 = mul c1 c`. Only linear operations need a rule.
//!
//! The rest of the function is copied when the backward sweep first needs it. So the graph's order is a good order to
//! compute in, and a checkpoint's body is computed again just before its intermediates are used.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{
    algebra::{Flow, Linear, Sheet, Term, instantiate},
    control, custom, indexing,
    jvp::{Dual, linearize},
    positions, scan,
};
use crate::{
    error::Result,
    graph::{
        ArrayType, Axes, Body, Builder, Contraction, Graph, Id, Node, Op, Operands, PadMode, Pointwise, Range, Ranges,
        Reducer, Region, RegionKind, Rule, Shape, View, along,
    },
};

/// The cotangents of the arguments of `body` at `inputs`, given `seeds`, those of its first results.
pub fn reverse(builder: &mut Builder, body: &Body, inputs: &[Id], seeds: &[Id]) -> Result<Vec<Id>> {
    let seeds: Vec<_> = seeds.iter().map(|&seed| Some(seed.into())).collect();
    let cotangents = pull(builder, body, inputs, &vec![true; body.arity()], &seeds)?;
    Ok(Dual::seed(&inputs[..body.arity()], cotangents).into_iter().map(|x| x.instantiate(builder)).collect())
}

/// The cotangents of the `active` parameters of `body` at `inputs`, given `seeds`, those of its results.
pub fn pull(
    builder: &mut Builder,
    body: &Graph,
    inputs: &[Id],
    active: &[bool],
    seeds: &[Option<Flow>],
) -> Result<Vec<Option<Flow>>> {
    let linear = linearize(body, active, &positions(seeds.iter().map(Option::is_some)))?;
    let mut sweep = Transposition::new(builder.graph, &linear, inputs);
    for (&result, &seed) in linear.results().iter().zip(seeds.iter().flatten()) {
        sweep.accumulate(result, Some(seed));
    }
    for (id, node) in linear.nodes().rev() {
        sweep.visit(id, node)?;
    }
    let mut tangents = linear.parameters()[inputs.len()..].iter();
    Ok(active.iter().map(|&active| if active { sweep.total(*tangents.next()?) } else { None }).collect())
}

struct Transposition<'a> {
    graph: &'a mut Graph,
    function: &'a Graph,
    /// Which nodes of `function` depend on a tangent.
    is_linear: Vec<bool>,
    /// The counterparts of the others, as far as they have been needed.
    copies: Vec<Option<Id>>,
    /// What each linear node has received from its users, slices aside.
    cotangents: Vec<Option<Flow>>,
    /// What it has received from slices of it.
    parts: FxHashMap<Id, Vec<(Ranges, Flow)>>,
    /// What the results of each region have received.
    outputs: FxHashMap<Id, Vec<(usize, Flow)>>,
}

impl<'a> Transposition<'a> {
    fn new(graph: &'a mut Graph, function: &'a Graph, inputs: &[Id]) -> Transposition<'a> {
        let (mut is_linear, mut copies) = (Vec::new(), Vec::new());
        for (_, node) in function.nodes() {
            let (linear, copy) = match node.op {
                Op::Parameter(number) => (number >= inputs.len(), inputs.get(number).copied()),
                _ => (node.operands.iter().any(|id| is_linear[id.index()]), None),
            };
            is_linear.push(linear);
            copies.push(copy);
        }
        let (cotangents, parts, outputs) = (vec![None; copies.len()], FxHashMap::default(), FxHashMap::default());
        Transposition { graph, function, is_linear, copies, cotangents, parts, outputs }
    }

    /// Passes the cotangent of a node on to its operands.
    fn visit(&mut self, id: Id, node: &Node) -> Result<()> {
        match &node.op {
            Op::Parameter(_) => return Ok(()),
            Op::Region(region) => return self.pull_back(id, node, region),
            _ => {}
        }
        let Some(cotangent) = self.total(id) else { return Ok(()) };
        match &node.op {
            Op::Output(number, _) => self.outputs.entry(node.operands[0]).or_default().push((*number, cotangent)),
            Op::View(View::Slice(ranges)) => {
                self.parts.entry(node.operands[0]).or_default().push((ranges.clone(), cotangent));
            }
            Op::Scan(linear) => {
                let (tangents, coefficients) = node.operands.split_at(scan::linear_operands(linear));
                let coefficients: Vec<Id> = coefficients.iter().map(|&id| self.copy(id)).collect();
                let shares = scan::transposed(&mut self.graph.at(node.site), linear, &coefficients, cotangent);
                tangents.iter().zip(shares).for_each(|(&tangent, share)| self.accumulate(tangent, Some(share)));
            }
            op @ (Op::Gather(_) | Op::Scatter(_) | Op::Check(_)) => {
                let types: Vec<_> = node.operands.iter().map(|&x| &self.function[x].ty).collect();
                let controls: Operands = indexing::controls(op, &node.operands).iter().map(|&x| self.copy(x)).collect();
                let sheet = &Sheet::new(self.graph, node.site);
                let controls: Vec<_> = controls.iter().map(|&x| sheet.term(x)).collect();
                let shares = indexing::transposed(op, &types, &controls, sheet.linear(Some(cotangent)));
                let shares: Vec<_> = shares.into_iter().map(|dx| dx.flow).collect();
                node.operands.iter().zip(shares).for_each(|(&operand, share)| self.accumulate(operand, share));
            }
            op => {
                let types: SmallVec<[_; 3]> = node.operands.iter().map(|&x| &self.function[x].ty).collect();
                let factor = node.operands.iter().position(|x| !self.is_linear[x.index()]);
                let factor = factor.map(|position| (position, self.copy(node.operands[position])));
                let sheet = &Sheet::new(self.graph, node.site);
                let factor = factor.map(|(position, id)| (position, sheet.term(id)));
                let dy = sheet.linear(Some(cotangent));
                let shares: SmallVec<[_; 3]> = transposed(op, &types, factor, dy).iter().map(|dx| dx.flow).collect();
                node.operands.iter().zip(shares).for_each(|(&operand, share)| self.accumulate(operand, share));
            }
        }
        Ok(())
    }

    fn pull_back(&mut self, id: Id, node: &Node, Region { kind, body }: &Region) -> Result<()> {
        let Some(received) = self.outputs.remove(&id) else { return Ok(()) };
        let RegionKind::Pullback(kind, active) = kind else { unreachable!("no other region takes a tangent") };
        let mut seeds = vec![None; body.results().len()];
        received.into_iter().for_each(|(number, flow)| seeds[number] = Some(flow));

        let differentiated = positions(active.iter().copied());
        let (values, tangents) = node.operands.split_at(node.operands.len() - differentiated.len());
        let values: Vec<Id> = values.iter().map(|&value| self.copy(value)).collect();
        let (operands, saved) = values.split_at(active.len());
        let builder = &mut self.graph.at(node.site);
        let shares = match &**kind {
            RegionKind::Custom(Rule::Reverse(rule)) => {
                let point = [&operands[..body.arity()], saved].concat();
                custom::cotangents(builder, rule, &point, &seeds, &operands[body.parameters().len()..])
            }
            RegionKind::Loop(looping) => {
                control::back_through_loop(builder, (looping, body), [operands, saved], active, &seeds)
            }
            RegionKind::Cond(otherwise) => {
                control::back_through_branch(builder, [body, otherwise], operands, active, &seeds)
            }
            _ => unreachable!("no other region has a pullback"),
        }?;
        for (&tangent, k) in tangents.iter().zip(differentiated) {
            self.accumulate(tangent, shares.get(k).copied().flatten());
        }
        Ok(())
    }

    fn accumulate(&mut self, id: Id, share: Option<Flow>) {
        if self.is_linear[id.index()] {
            let sheet = &Sheet::new(self.graph, self.function[id].site.derivative());
            self.cotangents[id.index()] = (sheet.linear(self.cotangents[id.index()]) + sheet.linear(share)).flow;
        }
    }

    /// The cotangent of a node whose users have all been visited.
    fn total(&mut self, id: Id) -> Option<Flow> {
        if let Some(parts) = self.parts.remove(&id) {
            let Node { ty, site, .. } = &self.function[id];
            let assembled = assemble(&Sheet::new(self.graph, site.derivative()), ty, parts).flow;
            self.accumulate(id, assembled);
        }
        self.cotangents[id.index()]
    }

    /// The counterpart of a node that is not linear, after those of whatever it needs.
    fn copy(&mut self, wanted: Id) -> Id {
        let (mut pending, mut missing) = (vec![wanted], Vec::new());
        while let Some(id) = pending.pop() {
            if self.copies[id.index()].is_none() {
                // Marks it as seen until the loop below.
                self.copies[id.index()] = Some(id);
                missing.push(id);
                pending.extend(&self.function[id].operands);
            }
        }
        missing.sort_unstable();
        for id in missing {
            let node = &self.function[id];
            let operands: Operands = node.operands.iter().filter_map(|id| self.copies[id.index()]).collect();
            self.copies[id.index()] = Some(self.graph.at(node.site).add(node.op.clone(), &operands));
        }
        self.copies[wanted.index()].expect("it was just copied")
    }
}

/// The share of `dy` that each operand of a linear `op` gets. `factor` is the first operand that is not linear.
fn transposed<'a>(
    op: &Op,
    types: &[&ArrayType],
    factor: Option<(usize, Term<'a>)>,
    dy: Linear<'a>,
) -> SmallVec<[Linear<'a>; 3]> {
    let zero = dy.zero();
    match (op, factor) {
        (Op::Pointwise(Pointwise::Neg), _) => smallvec![-dy],
        (Op::Pointwise(Pointwise::Cast(_)), _) => smallvec![dy.cast(types[0].dtype)],
        (Op::Pointwise(Pointwise::Add), _) => smallvec![dy, dy],
        (Op::Pointwise(Pointwise::Sub), _) => smallvec![dy, -dy],
        (Op::Pointwise(Pointwise::Mul), Some((1, factor))) => smallvec![dy * factor],
        (Op::Pointwise(Pointwise::Div), Some((1, divisor))) => smallvec![dy / divisor],
        // This is the second derivative of a `select`, and its zeros need the same care.
        (Op::Pointwise(Pointwise::MulOrZero), Some((1, factor))) => smallvec![dy.mul_or_zero(factor).mask_if(true)],
        (Op::Pointwise(Pointwise::Select), Some((0, condition))) => {
            smallvec![zero, dy.select(condition, zero).mask_if(true), zero.select(condition, dy).mask_if(true)]
        }
        (Op::View(view), _) => smallvec![unview(view, &types[0].shape, dy)],
        (&Op::Concatenate(axis), _) => {
            let starts = types.iter().scan(0, |end, ty| Some(std::mem::replace(end, *end + ty.shape[axis])));
            starts.zip(types).map(|(start, ty)| dy.slice_axis(axis, Range::new(start, ty.shape[axis]))).collect()
        }
        (Op::Update(ranges), _) => {
            let part = dy.view(View::Slice(ranges.clone()));
            let rest = dy.map(|dy| {
                dy.map(|builder, dy| {
                    let zeros = instantiate(builder, None, types[1]);
                    builder.add(op.clone(), &[dy, zeros])
                })
            });
            smallvec![rest, part]
        }
        (Op::Reduce(Reducer::Sum, axes), _) => smallvec![dy.map(|dy| dy.unreduce(&types[0].shape, axes))],
        (Op::Contract(Contraction { left, right, result }), Some((1, factor))) => {
            smallvec![dy.contract(result, factor, right, left)]
        }
        _ => unreachable!("`{op}` is not applied to tangents"),
    }
}

/// The transpose of a view of an array of this shape.
fn unview<'a>(view: &View, shape: &Shape, dy: Linear<'a>) -> Linear<'a> {
    match *view {
        View::Broadcast { shape: ref repeated, ref axes } => {
            dy.sum(&(0..repeated.len()).filter(|axis| !axes.contains(axis)).collect::<Axes>())
        }
        View::Permute(ref axes) => {
            let mut inverse = axes.clone();
            axes.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
            dy.view(View::Permute(inverse))
        }
        View::Reshape(_) => dy.view(View::Reshape(shape.clone())),
        View::Slice(ref ranges) => dy.embed(shape, ranges.clone()),
        View::Pad { axis, before, after, mode } => unpad(dy, shape, axis, [before, after], mode),
    }
}

/// Adds each element of a padded axis to the one that it repeats.
fn unpad<'a>(dy: Linear<'a>, shape: &Shape, axis: usize, [before, after]: [usize; 2], mode: PadMode) -> Linear<'a> {
    let len = shape[axis];
    let resized = |extents: &[usize]| -> Shape { [&shape[..axis], extents, &shape[axis + 1..]].concat().into() };
    let part = |x: Linear<'a>, start, len| x.slice_axis(axis, Range::new(start, len));
    let place = |x: Linear<'a>, shape: &Shape, range| x.embed(shape, along(shape, axis, range));
    // The sum of the runs of `period` elements, one of which starts where the operand does.
    let fold = |period: usize| {
        let start = before.next_multiple_of(period) - before;
        let runs = (start + before + len + after).div_ceil(period);
        let whole = place(dy, &resized(&[runs * period]), Range::new(start, before + len + after));
        whole.view(View::Reshape(resized(&[runs, period]))).sum(&[axis])
    };
    match mode {
        PadMode::Wrap => fold(len),
        PadMode::Reflect if len <= 2 => fold(len),
        PadMode::Reflect => {
            let folded = fold(2 * len - 2);
            let mirrored = Range { start: len - 2, len: len - 2, step: -1 };
            part(folded, 0, len) + place(part(folded, len, len - 2), shape, mirrored)
        }
        PadMode::Edge => {
            let margins = [(0, before, 0), (before + len, after, len - 1)].into_iter().filter(|margin| margin.1 > 0);
            margins.fold(part(dy, before, len), |sum, (start, width, edge)| {
                let margin = part(dy, start, width).sum(&[axis]).view(View::Reshape(resized(&[1])));
                sum + place(margin, shape, Range::new(edge, 1))
            })
        }
    }
}

/// The sum of `parts`, each in its place in an array of zeros.
///
/// Those that lie side by side along one axis are concatenated, so that taking an array apart has a linear cost.
fn assemble<'a>(sheet: &'a Sheet<'a>, ty: &ArrayType, mut parts: Vec<(Ranges, Flow)>) -> Linear<'a> {
    let is_cut = |ranges: &Ranges, axis: usize| ranges[axis] != Range::new(0, ty.shape[axis]);
    let axis = (0..ty.rank()).find(|&axis| is_cut(&parts[0].0, axis));
    let (mut sum, mut row, mut end) = (sheet.linear(None), Vec::new(), 0);
    if let Some(axis) = axis.filter(|_| parts.len() > 1) {
        let piece = |flow, len| {
            let mut ty = ty.clone();
            ty.shape[axis] = len;
            (len > 0).then(|| (sheet.linear(flow), ty))
        };
        parts.sort_by_key(|(ranges, _)| ranges[axis].start);
        parts.retain(|(ranges, flow)| {
            let Range { start, len, .. } = ranges[axis];
            let fits = start >= end && *ranges == along(&ty.shape, axis, Range::new(start, len));
            if fits {
                row.extend([piece(None, start - end), piece(Some(*flow), len)]);
                end = start + len;
            }
            !fits
        });
        row.push(piece(None, ty.shape[axis] - end));
        sum = sheet.join(Op::Concatenate(axis), row.into_iter().flatten());
    }
    parts
        .into_iter()
        .fold(sum, |sum, (ranges, flow)| sum + unview(&View::Slice(ranges), &ty.shape, sheet.linear(Some(flow))))
}
