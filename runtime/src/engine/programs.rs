//! Built programs, found by their source.
//!
//! Sources that differ only in literals form a family. Its first member is built as it is, since a driver does better
//! with constants. When another arrives, the literals that differ become parameters, for good:
//!
//! ```text
//! kernel void mean(global float *x) { .. total / 1000.0f + 1.0f .. }
//! kernel void mean(global float *x, float literal0) { .. total / literal0 + 1.0f .. }
//! ```
//!
//! So a thousand values cost two builds. Literals that have always been equal share a parameter, and those for which a
//! kernel has no room stay in the text. A function that needs another family for other sizes does not learn the same
//! lesson again: the literals that have changed since its first version are parameters there from the start.

use std::{
    fmt::Write,
    sync::{Arc, Mutex},
};

use arraze_compiler::{
    error::Result,
    graph::{DType, Scalar, UserKernel},
    plan::{Action, KernelText, Plan},
    target::{Machine, Rewriting},
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::binaries::Binaries;
use crate::{
    cache::Cache,
    lock,
    opencl::{Adapter, Label, Program},
    stats::Counters,
    store::Store,
};

/// How many families a device remembers. A compiled function keeps its own program alive besides.
const MAX_FAMILIES: usize = 256;
/// No argument is wider.
const ARGUMENT_BYTES: usize = 8;
/// OpenCL C allows no more, whatever their size.
const MAX_ARGUMENTS: usize = 255;

/// The programs of one device.
pub struct Programs {
    families: Mutex<Cache<String, Arc<Mutex<Option<Family>>>>>,
    binaries: Binaries,
}

/// The most general member of a family so far.
struct Family {
    program: Arc<Program>,
    /// For each kernel, what stands for each of its literals.
    slots: Vec<Vec<Slot>>,
}

/// What stands in the built text for a literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Slot {
    Fixed(Scalar),
    /// The added parameter of this number. They are numbered in the order of their first use.
    Parameter(usize),
}

/// What a program is built for, besides its text.
pub struct Settings<'a> {
    pub level: Rewriting,
    pub machine: &'a Machine,
    /// The literals that the function is known to change.
    pub varying: &'a FxHashSet<Scalar>,
}

/// A program that computes a plan's kernels.
pub struct Built {
    pub program: Arc<Program>,
    /// For each kernel, the arguments that follow those of the plan.
    pub literals: Vec<Vec<Scalar>>,
    /// For each kernel, what a profile calls it. Other functions that share the program have other lines.
    pub labels: Vec<Arc<Label>>,
}

impl Programs {
    /// None in memory, and those on disk.
    pub fn new() -> Result<Programs> {
        Ok(Programs { families: Mutex::new(Cache::new(MAX_FAMILIES)), binaries: Binaries::new()? })
    }

    /// The cache on disk, unless it is off.
    pub fn store(&self) -> Option<&Store> {
        self.binaries.store.as_ref()
    }

    /// The program for `plan`, which has a kernel. Threads that race for one family wait for a single build.
    pub fn get(&self, plan: &Plan, settings: &Settings, adapter: &Adapter, counters: &Counters) -> Result<Built> {
        let (prelude, kernels, options) =
            (&plan.program.prelude, &plan.program.kernels, options(adapter, settings.level));
        let mut key = format!("{options}\n{prelude}");
        key.extend(kernels.iter().map(without_literals));
        let family = lock(&self.families).get_or_insert(key, Arc::default());
        let mut family = lock(&family);

        let first_slot =
            |value| if settings.varying.contains(&value) { Slot::Parameter(0) } else { Slot::Fixed(value) };
        let so_far: Vec<Vec<Slot>> = match &*family {
            None => kernels.iter().map(|kernel| values(kernel).map(first_slot).collect()).collect(),
            Some(known) => known.slots.clone(),
        };
        let slots: Vec<_> =
            (kernels.iter().zip(&so_far).zip(spare_arguments(plan, settings.machine.max_argument_bytes)))
                .map(|((kernel, slots), room)| generalise(slots, values(kernel), room))
                .collect();
        let literals = kernels.iter().zip(&slots).map(|(kernel, slots)| arguments(kernel, slots)).collect();
        let labels = kernels.iter().map(label).collect();
        if let Some(known) = family.as_ref().filter(|known| known.slots == slots) {
            return Ok(Built { program: known.program.clone(), literals, labels });
        }
        let mut source = prelude.clone();
        source.extend(kernels.iter().zip(&slots).map(|(kernel, slots)| format!("\n{}", with_slots(kernel, slots))));
        let names: Vec<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        let program = self.binaries.load_or_build(adapter, &source, options, &names, counters)?;
        *family = Some(Family { program: program.clone(), slots });
        Ok(Built { program, literals, labels })
    }

    /// The program whose one kernel is the user's, with their text as it is.
    ///
    /// It stays off the disk: the text may include other files, and a binary forgets the kernel's parameters.
    pub fn of_user(&self, kernel: &UserKernel, adapter: &Adapter, counters: &Counters) -> Result<Arc<Program>> {
        let options = format!("{} -cl-kernel-arg-info", options(adapter, Rewriting::Exact));
        // A program with no kernel at all is a case that drivers have not met.
        let source = format!("{}\n\nkernel void arraze_unused(global int *x) {{}}\n", kernel.source);
        let family =
            lock(&self.families).get_or_insert(format!("{options}\n{}\n{source}", kernel.name), Arc::default());
        let mut family = lock(&family);
        if let Some(known) = &*family {
            return Ok(known.program.clone());
        }
        let program = Arc::new(Program::build(adapter, &source, &options, &[&kernel.name])?);
        counters.builds.add(1);
        Ok(family.insert(Family { program, slots: Vec::new() }).program.clone())
    }
}

/// `-w`, because some drivers print their warnings, which are no use to a user, on stderr.
fn options(adapter: &Adapter, level: Rewriting) -> &'static str {
    if adapter.rounds_correctly && level != Rewriting::Fast {
        "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
    } else {
        "-cl-std=CL1.2 -w"
    }
}

/// For each kernel, how many more arguments it could take.
fn spare_arguments(plan: &Plan, max_argument_bytes: usize) -> Vec<usize> {
    let limit = (max_argument_bytes / ARGUMENT_BYTES).min(MAX_ARGUMENTS);
    let mut spare = vec![0; plan.program.kernels.len()];
    for action in plan.actions() {
        if let Action::Launch(launch) = action {
            spare[launch.kernel] = limit.saturating_sub(launch.arguments.len());
        }
    }
    spare
}

fn label(kernel: &KernelText) -> Arc<Label> {
    let lines = kernel.heading.lines().map(|line| line.trim_start_matches("// ").into());
    Arc::new(Label { name: kernel.name.clone(), lines: lines.collect() })
}

fn values(kernel: &KernelText) -> impl Iterator<Item = Scalar> {
    kernel.literals.iter().map(|(_, value)| *value)
}

/// The fewest changes to `slots` that let them take `values` too, with at most `room` parameters.
fn generalise(slots: &[Slot], values: impl Iterator<Item = Scalar>, room: usize) -> Vec<Slot> {
    let mut numbers = FxHashMap::default();
    let generalise_one = |(&slot, value)| {
        let next = numbers.len();
        if slot == Slot::Fixed(value) || next == room && !numbers.contains_key(&(slot, value)) {
            return Slot::Fixed(value);
        }
        Slot::Parameter(*numbers.entry((slot, value)).or_insert(next))
    };
    slots.iter().zip(values).map(generalise_one).collect()
}

/// The values of the added parameters.
fn arguments(kernel: &KernelText, slots: &[Slot]) -> Vec<Scalar> {
    let mut arguments = Vec::new();
    for (slot, value) in slots.iter().zip(values(kernel)) {
        if *slot == Slot::Parameter(arguments.len()) {
            arguments.push(value);
        }
    }
    arguments
}

/// What the members of a family have in common.
fn without_literals(kernel: &KernelText) -> String {
    substitute(kernel, "", values(kernel).map(|value| Some(format!("<{}>", value.dtype()))))
}

/// The text to build.
fn with_slots(kernel: &KernelText, slots: &[Slot]) -> String {
    let mut parameters = String::new();
    for (number, value) in arguments(kernel, slots).into_iter().enumerate() {
        let _ = write!(parameters, ", {} literal{number}", c_type(value.dtype()));
    }
    let names = slots.iter().map(|slot| match slot {
        Slot::Fixed(_) => None,
        Slot::Parameter(number) => Some(format!("literal{number}")),
    });
    substitute(kernel, &parameters, names)
}

/// The kernel's code with more parameters, and other text for those literals that have any.
fn substitute(kernel: &KernelText, parameters: &str, replacements: impl Iterator<Item = Option<String>>) -> String {
    let mut copied = kernel.parameters_end;
    let mut text = [&kernel.code[..copied], parameters].concat();
    for ((range, _), replacement) in kernel.literals.iter().zip(replacements) {
        if let Some(replacement) = replacement {
            text.extend([&kernel.code[copied..range.start], &replacement]);
            copied = range.end;
        }
    }
    text + &kernel.code[copied..]
}

/// The name of a type in a kernel's parameters.
pub fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::I8 => "char",
        DType::I16 => "short",
        DType::I32 => "int",
        DType::I64 => "long",
        DType::Bool | DType::U8 => "uchar",
        DType::U16 => "ushort",
        DType::U32 => "uint",
        DType::U64 => "ulong",
        DType::F32 => "float",
        DType::F64 => "double",
    }
}

#[cfg(test)]
mod tests {
    use super::{Slot::*, *};

    fn fixed(value: i32) -> Slot {
        Fixed(Scalar::new(value))
    }

    fn after(slots: &[Slot], values: &[i32], room: usize) -> Vec<Slot> {
        generalise(slots, values.iter().copied().map(Scalar::new), room)
    }

    #[test]
    fn only_literals_that_differ_become_parameters_and_they_stay_so() {
        let general = after(&[fixed(1), fixed(2)], &[1, 3], 9);
        assert_eq!(general, [fixed(1), Parameter(0)]);
        assert_eq!(after(&general, &[1, 2], 9), general);
    }

    #[test]
    fn literals_share_a_parameter_until_they_part() {
        let shared = after(&[fixed(1), fixed(1), fixed(2)], &[5, 5, 5], 9);
        assert_eq!(shared, [Parameter(0), Parameter(0), Parameter(1)]);
        assert_eq!(after(&shared, &[5, 6, 5], 9), [Parameter(0), Parameter(1), Parameter(2)]);
    }

    #[test]
    fn literals_with_no_room_keep_their_new_value() {
        assert_eq!(after(&[fixed(1), fixed(2), fixed(1)], &[7, 8, 7], 1), [Parameter(0), fixed(8), Parameter(0)]);
    }

    #[test]
    fn parameters_are_added_at_the_end_of_the_list() {
        let kernel = KernelText {
            name: "k".into(),
            heading: String::new(),
            code: "k(int x) { x * 20 + 3; }".into(),
            parameters_end: 7,
            literals: vec![(15..17, Scalar::new(20)), (20..21, Scalar::new(3))],
        };
        assert_eq!(with_slots(&kernel, &[Parameter(0), fixed(3)]), "k(int x, int literal0) { x * literal0 + 3; }");
        assert_eq!(without_literals(&kernel), "k(int x) { x * <i32> + <i32>; }");
    }
}
