//! Graphs as text, one node a line: `v2: f32[3] = add v0 v1`. A region's bodies are indented below it.

use std::fmt::{self, Display, Formatter};

use super::{Combiner, Contraction, Graph, Id, Loop, Op, Range, RegionKind, Scan, Scatter, Sort, View};

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (id, node) in self.nodes() {
            write!(f, "{id}: {} = {}", node.ty, node.op)?;
            node.operands.iter().try_for_each(|operand| write!(f, " {operand}"))?;
            writeln!(f)?;
            if let Op::Region(region) = &node.op {
                for body in region.bodies() {
                    body.to_string().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
                }
            }
            if let Op::Scan(Scan { combiner, .. }) = &node.op
                && let Some(body) = combiner.body()
            {
                body.to_string().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
            }
        }
        write!(f, "return")?;
        self.results().iter().try_for_each(|result| write!(f, " {result}"))
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Op::Parameter(number) => write!(f, "parameter {number}"),
            Op::Literal(value) => write!(f, "{value}"),
            Op::Size(value) => write!(f, "size {value}"),
            Op::Constant(_) => write!(f, "constant"),
            Op::Iota(_) => write!(f, "iota"),
            Op::Pointwise(op) => f.write_str(op.name()),
            Op::View(View::Broadcast { axes, .. }) => write!(f, "broadcast{axes:?}"),
            Op::View(View::Permute(axes)) => write!(f, "permute{axes:?}"),
            Op::View(View::Reshape(_)) => write!(f, "reshape"),
            Op::View(View::Slice(ranges)) => write!(f, "slice[{}]", list(ranges)),
            Op::View(View::Pad { axis, before, after, mode }) => {
                write!(f, "pad_{}[{axis}: {before}, {after}]", lowercase(mode))
            }
            Op::Concatenate(axis) => write!(f, "concatenate[{axis}]"),
            Op::Update(ranges) => write!(f, "update[{}]", list(ranges)),
            Op::Gather(gather) => {
                let axes = gather.0.iter().map(|along| along.map_or("_".into(), |axis| axis.to_string()));
                write!(f, "gather[{}]", axes.collect::<Vec<_>>().join(", "))
            }
            Op::Scatter(Scatter { reducer, axis, is_sorted }) => {
                write!(f, "scatter_{}[{axis}{}]", lowercase(reducer), if *is_sorted { ", sorted" } else { "" })
            }
            Op::Tabulate(tabulate) => write!(f, "tabulate_{}[{}]", lowercase(&tabulate.reducer), tabulate.chunk),
            Op::Check(_) => write!(f, "check"),
            Op::Reduce(reducer, axes) => write!(f, "{}{axes:?}", lowercase(reducer)),
            Op::Scan(Scan { combiner, axis, component, is_total }) => {
                write!(f, "{}_{combiner}[{axis}]", if *is_total { "total" } else { "scan" })?;
                if combiner.components() > 1 { write!(f, ".{component}") } else { Ok(()) }
            }
            Op::Scanner(scanner) => write!(f, "scanner[{}]", scanner.axis),
            Op::Sort(Sort { axis, gives_positions }) => {
                write!(f, "{}sort[{axis}]", if *gives_positions { "arg" } else { "" })
            }
            Op::Contract(Contraction { left, right, result }) => {
                write!(f, "contract[{},{}->{}]", letters(left), letters(right), letters(result))
            }
            Op::Region(region) => f.write_str(match region.kind {
                RegionKind::Call => "call",
                RegionKind::Jvp => "jvp",
                RegionKind::Vjp => "vjp",
                RegionKind::Vmap => "vmap",
                RegionKind::Checkpoint => "checkpoint",
                RegionKind::Custom(_) => "custom",
                RegionKind::Pullback(..) => "pullback",
                RegionKind::Loop(Loop { test: Some(_), .. }) => "while",
                RegionKind::Loop(Loop { reversed: true, .. }) => "loop_backwards",
                RegionKind::Loop(_) => "loop",
                RegionKind::Cond(_) => "cond",
                RegionKind::Kernel(_) => "kernel",
                RegionKind::Recurse(_) => "recurse",
                RegionKind::Again => "again",
            }),
            Op::Output(number, _) => write!(f, "output {number}"),
            Op::Placeholder(..) => write!(f, "placeholder"),
        }
    }
}

impl Display for Combiner {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Combiner::Pointwise(op) => f.write_str(op.name()),
            Combiner::Function(_) => f.write_str("with"),
            Combiner::Affine(_) => f.write_str("affine"),
            Combiner::Segmented(inner) => write!(f, "segments_{inner}"),
        }
    }
}

impl Display for Range {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Range { start, len, step } = *self;
        if step == 1 { write!(f, "{start}..{}", start + len) } else { write!(f, "{len} from {start} by {step}") }
    }
}

fn list(ranges: &[Range]) -> String {
    ranges.iter().map(Range::to_string).collect::<Vec<_>>().join(", ")
}

fn lowercase(variant: &impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn letters(labels: &[u8]) -> String {
    let letter = |label: u8| if label < 26 { char::from(b'a' + label).to_string() } else { format!("<{label}>") };
    labels.iter().copied().map(letter).collect()
}
