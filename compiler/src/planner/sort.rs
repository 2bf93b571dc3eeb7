//! Stable sorts of the rows of a matrix, from the kernels of `sort.cl`.
//!
//! Elements are compared by an unsigned *key* that has their order, and moved as they are, so a NaN keeps its bits and
//! a zero its sign. A short row is sorted in one launch. A long one takes a radix pass for each digit of the key: each
//! part of the row counts its digits, the counts are scanned, and each part moves its elements to their places.

use super::{Planner, scan::running_counts};
use crate::{
    fuse::Routine,
    graph::{ArrayType, DType, Graph, Scalar, Site, Sort},
    kernel::Type,
    plan::{Argument, BufferId},
    target::Processor,
};

/// The bits of a digit, and of one in a CPU's long row: fewer passes repay more counters there.
const DIGIT_BITS: usize = 8;
const WIDE_DIGIT_BITS: usize = 11;
/// The longest row of `insert_rows`.
const INSERTED: usize = 64;
/// The fewest elements that are worth a work-item of a CPU.
const CPU_SHARE: usize = 1 << 14;
/// The group of every kernel that shares local memory.
const GROUP: usize = 256;
/// The local memory that is enough for each of them, if `move_tile` takes small tiles.
const LOCAL_BYTES: usize = 16 << 10;
/// The slots of `merge_rows`.
const MERGED: usize = 1024;
/// What `move_tile` holds in local memory beside its tile.
const COUNTER_BYTES: usize = 12 << 10;

struct Sorter<'p, 'a> {
    planner: &'p mut Planner<'a>,
    /// The type of the elements in memory.
    dtype: DType,
    rows: usize,
    len: usize,
    gives_positions: bool,
    site: Site,
}

/// Plans a sort along the last axis.
pub fn plan(planner: &mut Planner, graph: &Graph, routine: &Routine, Sort { axis, gives_positions }: Sort) {
    let node = &graph[routine.node];
    let (ty, output, machine) = (&graph[node.operands[0]].ty, planner.output(routine, 0, &node.ty), planner.machine);
    let (dtype, len) = (if ty.dtype == DType::Bool { DType::U8 } else { ty.dtype }, ty.shape[axis]);
    let has_groups =
        machine.processor == Processor::Gpu && machine.max_group_size >= GROUP && machine.local_bytes >= LOCAL_BYTES;
    let mut sorter = Sorter { planner, dtype, rows: ty.len() / len, len, gives_positions, site: node.site };
    let (buffers, rows) = ([routine.operands[0], output], sorter.rows);
    if has_groups && len <= MERGED {
        let width = len.next_power_of_two();
        sorter.launch(
            "merge_rows",
            &buffers,
            &[rows, len, width.ilog2() as usize],
            [rows.div_ceil(MERGED / width), GROUP],
        );
    } else if !has_groups && len <= INSERTED {
        let batch = CPU_SHARE.div_ceil(len * len);
        sorter.launch("insert_rows", &buffers, &[rows, len, batch], [rows.div_ceil(batch), 1]);
    } else if has_groups {
        sorter.by_digits(buffers, ["count_tile", "move_tile"], sorter.share() * GROUP, GROUP, DIGIT_BITS);
    } else {
        let chunk = len.div_ceil((4 * machine.compute_units).div_ceil(rows)).max(CPU_SHARE);
        let bits = if len >= CPU_SHARE && dtype.bytes() >= 4 { WIDE_DIGIT_BITS } else { DIGIT_BITS };
        sorter.by_digits(buffers, ["count_digits", "move_digits"], chunk, 1, bits);
    }
}

impl Sorter<'_, '_> {
    /// The elements of a tile for each work-item: odd, for the banks' sake, and few enough to be counted in four bits.
    fn share(&self) -> usize {
        let room = self.planner.machine.local_bytes.saturating_sub(COUNTER_BYTES) / GROUP / (4 + self.dtype.bytes());
        (room.clamp(1, 15) - 1) | 1
    }

    fn by_digits(
        &mut self,
        [input, output]: [BufferId; 2],
        [count, moves]: [&str; 2],
        chunk: usize,
        group: usize,
        bits: usize,
    ) {
        let (rows, len, parts, passes) =
            (self.rows, self.len, self.len.div_ceil(chunk), (8 * self.dtype.bytes()).div_ceil(bits));
        // The first pass numbers the elements itself, and reads no position.
        let (mut elements, mut positions) = (input, None);
        for pass in 0..passes {
            // A group has a work-item for each digit, so only a work-item that is alone is told how many there are.
            let sizes = [len, chunk, parts, bits * pass, 1 << bits];
            let (sizes, grid) = (&sizes[..4 + usize::from(group == 1)], [rows * parts, group]);
            let counts = self.planner.temporary(ArrayType::new(DType::U32, &[rows, parts << bits]));
            self.launch(count, &[elements, counts], sizes, grid);
            let ends = running_counts(self.planner, counts, [rows, parts << bits], self.site);

            let mut destination = |dtype, is_wanted: bool| match is_wanted && pass + 1 == passes {
                true => output,
                false => self.planner.temporary(ArrayType::new(dtype, &[rows, len])),
            };
            let moved = destination(self.dtype, !self.gives_positions);
            let mut buffers = vec![elements, ends, moved];
            if self.gives_positions {
                let numbers = destination(DType::I32, true);
                buffers.extend([positions.replace(numbers).unwrap_or(ends), numbers]);
            }
            self.launch(moves, &buffers, sizes, grid);
            elements = moved;
        }
    }

    fn launch(&mut self, kernel: &str, buffers: &[BufferId], sizes: &[usize], grid: [usize; 2]) {
        let sizes = sizes.iter().map(|&size| Argument::Scalar(Scalar::new(size as i64)));
        let (text, arguments) = (self.text(kernel), buffers.iter().map(|&id| Argument::Buffer(id)).chain(sizes));
        self.planner.launch_text(kernel, text, arguments.collect(), grid, self.site);
    }

    /// A kernel of `sort.cl`, from the bracket after its name.
    fn text(&mut self, kernel: &str) -> String {
        let (_, rest) = include_str!("sort.cl").split_once(&format!("kernel void {kernel}")).expect("it is there");
        let template = rest.split_inclusive("\n}\n").next().expect("it has an end");
        let (wanted, unwanted) = if self.gives_positions { ("argsort", "sort") } else { ("sort", "argsort") };
        let lines = template.lines().filter(|line| !line.ends_with(&format!(" // {unwanted}")));
        let text: String = lines.flat_map(|line| [line.trim_end_matches(&format!(" // {wanted}")), "\n"]).collect();

        let (share, lanes, dtype) = (self.share(), self.planner.machine.vector_lanes.max(4), self.dtype);
        let key = if dtype.is_float() { "float_key" } else { "integer_key" };
        let unsigned = [DType::U8, DType::U16, DType::U32, DType::U64][dtype.bytes().ilog2() as usize];
        let functions = [
            ("$LOAD", "load_ahead", Type { dtype, lanes }),
            ("$KEYS", key, Type { dtype, lanes }),
            ("$DIGITS", "store_digits", Type { dtype: unsigned, lanes }),
            ("$KEY", key, dtype.into()),
            ("$FETCH_EARLY", "fetch_early", dtype.into()),
            ("$SUM_BEFORE", "sum_before", DType::U32.into()),
        ];
        let emitter = &mut self.planner.emitter;
        let text = functions.iter().fold(text, |text, &(hole, name, ty)| match text.contains(hole) {
            true => text.replace(hole, &emitter.function(name, ty)),
            false => text,
        });
        let holes = [
            ("$T", emitter.spell(dtype)),
            ("$U", emitter.spell(if dtype.bytes() == 8 { DType::U64 } else { DType::U32 })),
            ("$MOST_DIGITS", (1 << WIDE_DIGIT_BITS).to_string()),
            ("$INSERTED", INSERTED.to_string()),
            ("$MERGED", MERGED.to_string()),
            ("$SHARE", share.to_string()),
            ("$LANES", lanes.to_string()),
        ];
        holes.iter().fold(text, |text, (hole, filling)| text.replace(hole, filling))
    }
}
