//! The name and the fields of each operation in a file. Rows may be added here, but never changed.

use std::io::Result;

use super::{
    stream::{Field, Reader, Writer},
    unknown,
};
use crate::{
    graph::{
        ArrayType, Combiner, Contraction, DType, Fault, Gather, HostArray, Loop, Native, Op, PadMode, Pointwise, Range,
        Reducer, Region, RegionKind, Scalar, Scan, Scatter, Site, Sort, UserKernel, UserLaunch, View, check_limits,
        intern,
    },
    target::Rewriting,
    with_dtype,
};

crate::variants! {
    Op {
        "parameter" Parameter(number),
        "literal" Literal(value),
        "size" Size(value),
        "constant" Constant(array),
        "iota" Iota(len),
        "pointwise" Pointwise(op),
        "view" View(view),
        "concatenate" Concatenate(axis),
        "update" Update(ranges),
        "gather" Gather(gather),
        "scatter" Scatter(scatter),
        "check" Check(fault),
        "reduce" Reduce(reducer, axes),
        "scan" Scan(scan),
        "sort" Sort(sort),
        "contract" Contract(labels),
        "region" Region(region),
        "output" Output(number, ty),
        never Tabulate Scanner Placeholder
    }
    View {
        "broadcast" Broadcast { shape, axes },
        "permute" Permute(axes),
        "reshape" Reshape(shape),
        "slice" Slice(ranges),
        "pad" Pad { axis, before, after, mode },
    }
    RegionKind {
        "loop" Loop(looping),
        "cond" Cond(otherwise),
        "kernel" Kernel(launch),
        "recurse" Recurse(lanes),
        "again" Again,
        never Call Jvp Vjp Vmap Checkpoint Custom Pullback
    }
    Reducer {
        "sum" Sum,
        "product" Product,
        "max" Max,
        "min" Min,
        "argmax" ArgMax,
        "argmin" ArgMin,
        "logsumexp" LogSumExp,
        never SumOfProducts
    }
    PadMode { "edge" Edge, "reflect" Reflect, "wrap" Wrap, }
    DType {
        "bool" Bool, "f32" F32, "f64" F64,
        "i8" I8, "i16" I16, "i32" I32, "i64" I64,
        "u8" U8, "u16" U16, "u32" U32, "u64" U64,
    }
    Rewriting { "exact" Exact, "stable" Stable, "fast" Fast, }
}

crate::records! {
    Range { start, len, step }
    Scatter { reducer, axis, is_sorted }
    Fault { message, label, note }
    Scan { combiner, axis, component, is_total }
    Sort { axis, gives_positions }
    Contraction { left, right, result }
    Region { kind, body }
    Loop { carried, len, counted, reversed, is_short, test }
    UserLaunch { kernel, grid }
    UserKernel { name, source, work_group, site }
}

impl Field for Pointwise {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.text(self.name());
        if let Pointwise::Cast(to) = self { to.write(writer) } else { Ok(()) }
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        match reader.text()? {
            "cast" => reader.get().map(Pointwise::Cast),
            name => Pointwise::ALL.iter().copied().find(|op| op.name() == name).ok_or_else(|| unknown(name)),
        }
    }
}

/// A function is shared, since that is how the components of one scan know each other.
impl Field for Combiner {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        match self {
            Combiner::Pointwise(op) => {
                writer.text("pointwise");
                op.write(writer)
            }
            Combiner::Function(body) => {
                writer.text("function");
                writer.shared(|writer| &mut writer.combiners, body, |writer| body.write(writer))
            }
            Combiner::Affine(len) => {
                writer.text("affine");
                len.write(writer)
            }
            Combiner::Segmented(inner) => {
                writer.text("segmented");
                inner.write(writer)
            }
        }
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        match reader.text()? {
            "pointwise" => reader.get().map(Combiner::Pointwise),
            "function" => reader.shared(|reader| &mut reader.combiners, Reader::get).map(Combiner::Function),
            "affine" => reader.get().map(Combiner::Affine),
            "segmented" => reader.get().map(Combiner::Segmented),
            other => Err(unknown(other)),
        }
    }
}

impl Field for Gather {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.0.write(writer)
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        reader.get().map(Gather)
    }
}

impl Field for ArrayType {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.dtype.write(writer)?;
        self.shape.write(writer)
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        let ty = ArrayType { dtype: reader.get()?, shape: reader.get()? };
        check_limits(&ty.shape).map_err(super::malformed)?;
        Ok(ty)
    }
}

/// Its type, then its bits as a number.
impl Field for Scalar {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.dtype().write(writer)?;
        writer.number(with_dtype!(self.dtype(), T => self.get::<T>().to_word()));
        Ok(())
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        let (dtype, word) = (reader.get::<DType>()?, reader.number()?);
        Ok(with_dtype!(dtype, T => Scalar::new(T::from_word(word))))
    }
}

/// Its type, then its elements in row-major order, little-endian.
impl Field for HostArray {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        let define = |writer: &mut Writer| {
            self.ty().write(writer)?;
            writer.bytes.extend_from_slice(&self.le_bytes());
            Ok(())
        };
        writer.shared(|writer| &mut writer.constants, self, define)
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        let define = |reader: &mut Reader| {
            let ty: ArrayType = reader.get()?;
            HostArray::from_le_bytes(&ty, reader.bytes(ty.bytes())?)
        };
        reader.shared(|reader| &mut reader.constants, define)
    }
}

impl Field for Site {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        let define = |writer: &mut Writer| {
            self.note_sent();
            writer.text(self.file());
            self.line().write(writer)?;
            self.column().write(writer)?;
            self.is_derivative().write(writer)
        };
        writer.shared(|writer| &mut writer.sites, self, define)
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        let define = |reader: &mut Reader| {
            let site = Site::elsewhere(reader.text()?, reader.get()?, reader.get()?);
            Ok(if reader.get()? { site.derivative() } else { site })
        };
        reader.shared(|reader| &mut reader.sites, define)
    }
}

impl Field for &'static str {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.text(self);
        Ok(())
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        reader.text().map(intern)
    }
}
