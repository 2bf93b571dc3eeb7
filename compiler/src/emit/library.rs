//! The functions that kernels call, as templates over a scalar or vector type.
//!
//! A template spells `$T` for its type, `$S` for one lane of that, `$U` for the unsigned type of the same width, `$I`
//! and `$L` for `int` and `long` with the same lanes, and `$N` for their number.
//! `$P` is `$U` widened as far as C would promote it, and `$R` is the number of 32-bit words in a CPU's register.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt,
    sync::LazyLock,
};

use rustc_hash::FxHashMap;

use crate::{
    graph::{DType, Scalar},
    kernel::Type,
    target::{Machine, Processor},
};

/// The paragraphs of `library.cl` with their positions, each by the first name that it mentions, which it defines.
static TEMPLATES: LazyLock<FxHashMap<&str, (usize, &str)>> = LazyLock::new(|| {
    let paragraphs = include_str!("library.cl").split("\n\n").enumerate();
    paragraphs.filter_map(|(position, template)| Some((mentions(template).next()?, (position, template)))).collect()
});
/// Without `min_vector_width`, newer versions of LLVM split each vector into halves.
const CPU_MACROS: &str = "\
#ifdef __x86_64__
#define KERNEL(items) kernel __attribute__((min_vector_width($BITS))) void
#define LIKELY(test) __builtin_expect(test, 1)
#else
#define KERNEL(items) kernel void
#define LIKELY(test) (test)
#endif
";

/// Accesses to the first `live` words of a register, for 16 lanes and for 8.
const AVX512_MACROS: &str = "\
#ifdef __AVX512F__
#define LOAD_WORDS(p, live) __builtin_ia32_loaddqusi512_mask(p, (int16)0, (1 << clamp(live, 0, 16)) - 1)
#define STORE_WORDS(p, live, words) __builtin_ia32_storedqusi512_mask(p, words, (1 << clamp(live, 0, 16)) - 1)
#endif
";
const AVX2_MACROS: &str = "\
#ifdef __AVX2__
#define LOAD_WORDS(p, live) __builtin_ia32_maskloadd256((const int8 *)(p), LANES < (live))
#define STORE_WORDS(p, live, words) __builtin_ia32_maskstored256((int8 *)(p), LANES < (live), words)
#endif
";

/// The functions that a program uses.
pub struct Library<'a> {
    pub machine: &'a Machine,
    /// Each function's place in `library.cl`, which defines what it calls before it, and its definition.
    used: BTreeMap<(usize, Type), String>,
    uses_f64: bool,
}

impl<'a> Library<'a> {
    pub fn new(machine: &'a Machine) -> Library<'a> {
        Library { machine, used: BTreeMap::new(), uses_f64: false }
    }

    /// Notes that a kernel has a value of this type.
    pub fn mention(&mut self, ty: Type) {
        self.uses_f64 |= ty.dtype == DType::F64;
    }

    /// The name of a function for one type, which the prelude will define.
    pub fn function(&mut self, name: &str, ty: Type) -> String {
        let (position, template) = TEMPLATES[name];
        if let Entry::Vacant(entry) = self.used.entry((position, ty)) {
            entry.insert(instantiate(template, ty, self.machine));
            for needed in mentions(template) {
                self.function(needed, ty);
            }
        }
        format!("{name}_{}", Spelled(ty))
    }

    pub fn prelude(self) -> String {
        let mut prelude = String::from("#pragma OPENCL FP_CONTRACT OFF\n");
        if self.uses_f64 {
            prelude += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
        }
        prelude += "#define INLINE static inline __attribute__((always_inline))\n";
        prelude += &match self.machine.processor {
            Processor::Gpu => {
                "#define KERNEL(items) kernel __attribute__((reqd_work_group_size(items, 1, 1))) void\n".into()
            }
            Processor::Cpu => {
                let lanes: Vec<_> = (0..self.machine.vector_lanes).map(|lane| lane.to_string()).collect();
                let (count, bits) = (lanes.len(), (32 * lanes.len()).to_string());
                let masks = match count {
                    16 => AVX512_MACROS,
                    8 => AVX2_MACROS,
                    _ => "",
                };
                format!(
                    "#define LANES (int{count})({})\n{}{masks}",
                    lanes.join(", "),
                    CPU_MACROS.replace("$BITS", &bits)
                )
            }
        };
        if self.machine.processor == Processor::Gpu
            && self.used.values().any(|definition| definition.contains("LIKELY"))
        {
            prelude += "#define LIKELY(test) (test)\n";
        }
        self.used.values().fold(prelude, |prelude, definition| prelude + "\n" + definition.trim_end() + "\n")
    }
}

/// The names of the library that a template spells.
fn mentions(template: &str) -> impl Iterator<Item = &str> {
    let words = template.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c));
    words.filter_map(|word| word.strip_suffix("_$T")).filter(|&name| name != "as")
}

fn instantiate(template: &str, ty: Type, machine: &Machine) -> String {
    let like = |dtype| Spelled(Type { dtype, ..ty }).to_string();
    let unsigned = DType::ALL.into_iter().find(|u| u.is_integer() && !u.is_signed() && u.bytes() == ty.dtype.bytes());
    let unsigned = unsigned.expect("every width has an unsigned type");
    let is_promoted = ty.lanes == 1 && ty.dtype.bytes() < 4;
    let each_lane = |spell: fn(usize) -> String| (0..ty.lanes).map(spell).collect::<Vec<_>>().join(", ");
    let every = |stride: usize| {
        let element = |at: usize| {
            let (vector, last) = (at / ty.lanes, (ty.lanes - 1) * (stride - 1));
            format!("{}.s{:x}", ["a", "b", "c", "d"][vector], at - last.min(vector * ty.lanes))
        };
        (0..ty.lanes).map(|lane| element(lane * stride)).collect::<Vec<_>>().join(", ")
    };
    [
        ("$EVERY_2", every(2)),
        ("$EVERY_3", every(3)),
        ("$EVERY_4", every(4)),
        ("$STRIDED", each_lane(|lane| format!("p[{lane} * stride]"))),
        ("$GATHERED", each_lane(|lane| format!("p[at.s{lane:x}]"))),
        ("$COLLECTED", each_lane(|lane| format!("bits |= tests.s{lane:x} & 1 << {lane}"))),
        ("$DEALT", each_lane(|lane| format!("p[{lane} * stride] = value.s{lane:x}"))),
        ("$WORDS", (ty.dtype.bytes() / 4).to_string()),
        ("$REGISTERS", (ty.dtype.bytes() / 4 * ty.lanes / machine.vector_lanes).to_string()),
        ("$R", machine.vector_lanes.to_string()),
        ("$LANES", lane_numbers(ty.lanes, machine)),
        ("$LAST", format!("s{:x}", ty.lanes - 1)),
        ("$MIN", literal(Scalar::lowest(ty.dtype))),
        ("$BITS", (8 * ty.dtype.bytes()).to_string()),
        ("$BYTES", ty.dtype.bytes().to_string()),
        ("$T", like(ty.dtype)),
        ("$S", Spelled(ty.dtype.into()).to_string()),
        ("$U", like(unsigned)),
        ("$P", like(if is_promoted { DType::U32 } else { unsigned })),
        ("$I", like(DType::I32)),
        ("$L", like(DType::I64)),
        ("$N", ty.lanes.to_string()),
    ]
    .iter()
    .fold(template.to_owned(), |text, (hole, filling)| text.replace(hole, filling))
}

/// The vector `0, 1, 2, ..`, of one register or of two.
pub fn lane_numbers(lanes: usize, machine: &Machine) -> String {
    if lanes > machine.vector_lanes { format!("(int{lanes})(LANES, LANES + {})", lanes / 2) } else { "LANES".into() }
}

/// A type by its name in OpenCL C.
pub struct Spelled(pub Type);

impl fmt::Display for Spelled {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.0.dtype {
            DType::I8 => "char",
            DType::I16 => "short",
            DType::I32 | DType::Bool => "int",
            DType::I64 => "long",
            DType::U8 => "uchar",
            DType::U16 => "ushort",
            DType::U32 => "uint",
            DType::U64 => "ulong",
            DType::F32 => "float",
            DType::F64 => "double",
        })?;
        if self.0.lanes > 1 { write!(f, "{}", self.0.lanes) } else { Ok(()) }
    }
}

/// A number in OpenCL C, of exactly its type, that needs no brackets around it.
pub fn literal(value: Scalar) -> String {
    let (dtype, name) = (value.dtype(), Spelled(value.dtype().into()));
    let text = match dtype {
        DType::Bool => value.to_f64().to_string(),
        DType::F32 if value.to_f64().is_nan() => format!("as_float({:#x}u)", value.get::<f32>().to_bits()),
        DType::F64 if value.to_f64().is_nan() => format!("as_double({:#x}ul)", value.get::<f64>().to_bits()),
        DType::F32 if value.to_f64().is_infinite() => value.to_string().replace("inf", "INFINITY"),
        DType::F64 if value.to_f64().is_infinite() => value.to_string().replace("inf", "HUGE_VAL"),
        DType::F32 => format!("{value}f"),
        // C has no negative literals, and the magnitude of these is too large for their type.
        DType::I32 if value == Scalar::lowest(dtype) => "INT_MIN".into(),
        DType::I64 if value == Scalar::lowest(dtype) => "LONG_MIN".into(),
        DType::F64 | DType::I32 => value.to_string(),
        DType::I64 => format!("{value}L"),
        DType::U32 => format!("{value}u"),
        DType::U64 => format!("{value}ul"),
        DType::I8 | DType::I16 | DType::U8 | DType::U16 => return format!("(({name}){value})"),
    };
    if text.starts_with('-') { format!("({text})") } else { text }
}
