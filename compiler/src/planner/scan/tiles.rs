//! A work-group scans a chunk of a row, through local memory, so that neighbours read and write side by side.
//!
//! Each work-item scans a few consecutive elements, and the group scans their totals by doubling. Past the row's end
//! the last element repeats, which changes no prefix inside the row.

use super::{
    Extents,
    writer::{Maybe, Writer, is_positive, less},
};
use crate::{
    graph::{DType, Pointwise},
    kernel::{
        Expr, ExprKind,
        IndexOp::{Max, Min},
        Kernel, Statement,
    },
    target::{Machine, Processor},
};

/// A row this short is left to one work-item.
const SHORT_ROW: usize = 32;
/// The work-items of a group and the elements of each, smallest first. Odd shares use different banks of local memory.
const SHAPES: [(usize, usize); 3] = [(32, 7), (256, 7), (256, 15)];
/// The same for tuples too wide for 256 × 7.
const WIDE_SHAPES: [(usize, usize); 2] = [(32, 3), (256, 3)];

pub struct Tiles {
    group_size: usize,
    share: usize,
}

impl Tiles {
    /// The tiles for tuples of so many bytes, if tiles suit the shape and fit the device.
    pub fn choose(Extents { len, columns, .. }: Extents, bytes: usize, machine: &Machine) -> Option<Tiles> {
        let fits = |&(size, share): &(usize, usize)| (share + 1) * size * bytes < machine.local_bytes.min(32 << 10);
        let mut shapes =
            [&SHAPES[..], &WIDE_SHAPES].into_iter().find(|shapes| fits(&shapes[1]))?.iter().copied().filter(fits);
        let (group_size, share) = shapes.clone().find(|(size, share)| len <= size * share).or(shapes.next_back())?;
        let suits = machine.processor == Processor::Gpu && columns == 1 && len > SHORT_ROW;
        (suits && group_size <= machine.max_group_size).then_some(Tiles { group_size, share })
    }

    pub fn len(&self) -> usize {
        self.group_size * self.share
    }

    pub fn write(&self, mut w: Writer) -> Kernel {
        let (extents, writes_prefixes) = (w.extents(), w.writes_prefixes);
        let (group_size, share, chunk_count) =
            (self.group_size as i64, self.share as i64, extents.len.div_ceil(self.len()));
        let (len, chunks) = (w.size("len", extents.len), w.size("chunks", chunk_count));
        let (tile, totals) = (w.local("tile", self.len()), w.local("totals", self.group_size));
        let group = w.define("group", Expr::new(DType::I64, ExprKind::GroupId));
        let item = w.define("item", Expr::new(DType::I32, ExprKind::LocalId));
        let chunk = w.define("chunk", &group % &chunks);
        let base = w.define("base", &group / &chunks * &len + &chunk * self.len() as i64);
        let count = (len - &chunk * self.len() as i64).index(Min, self.len() as i64);
        let count = w.define("count", Expr::apply(Pointwise::Cast(DType::I32), &[&count]));
        let global = |slot: &Expr| &base + Expr::apply(Pointwise::Cast(DType::I64), &[slot]);
        let spread: Vec<_> = (0..share).map(|step| &item + step * group_size).collect();
        let consecutive: Vec<_> = (0..share).map(|step| &item * share + step).collect();

        let elements: Vec<_> =
            spread.iter().map(|slot| w.element(&global(&slot.clone().index(Min, &count - 1)))).collect();
        spread.iter().zip(&elements).for_each(|(slot, element)| w.store(&tile, slot, element));
        w.push(Statement::Barrier);
        let mut running = vec![w.load("own", &tile, &consecutive[0])];
        for slot in &consecutive[1..] {
            let next = w.load("own", &tile, slot);
            running.push(w.combine(&running[running.len() - 1], &next));
        }

        let total = w.define_all("total", running[self.share - 1].clone());
        w.store(&totals, &item, &total);
        let rounds = [0, group_size.ilog2().into()].map(|round| Expr::integer(DType::I32, round));
        w.repeat("round", rounds, 1, |w, round| {
            let other = w.define("other", &item - (Expr::integer(DType::I32, 1) << round));
            w.push(Statement::Barrier);
            let value = w.load("earlier", &totals, &other.clone().index(Max, 0));
            w.push(Statement::Barrier);
            let joined = w.extend(&Maybe { value, exists: less(&Expr::integer(DType::I32, -1), &other) }, &total);
            w.assign(&total, joined);
            w.store(&totals, &item, &total);
        });
        w.push(Statement::Barrier);

        let items = Maybe { value: w.load("earlier", &totals, &(&item - 1).index(Max, 0)), exists: is_positive(&item) };
        let carry = w.carry(&chunk, &group, &Expr::integer(DType::I64, 1));
        let before = w.join(carry.as_ref(), &items);
        for (slot, own) in consecutive.iter().zip(&running) {
            let prefix = w.extend(&before, own);
            w.store(&tile, slot, &prefix);
        }
        w.push(Statement::Barrier);
        let mut copy_out = |test, slot: &Expr, at: &Expr| {
            w.only_if(test, |w| {
                let prefix = w.load("prefix", &tile, slot);
                w.output(at, &prefix);
            });
        };
        if writes_prefixes {
            spread.iter().for_each(|slot| copy_out(less(slot, &count), slot, &global(slot)));
        } else {
            copy_out(less(&item, &Expr::integer(DType::I32, 1)), &(&count - 1), &group);
        }
        w.finish(extents.rows * chunk_count, self.group_size)
    }
}
