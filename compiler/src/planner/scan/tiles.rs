//! A work-group scans a tile through local memory, so that neighbours read and write side by side.
//!
//! A tile is one stretch of memory: a chunk of a row with all its columns, or several short rows. Each work-item scans
//! a *part*, which is a few consecutive positions of one column, and the group scans the parts' totals by doubling.
//! What a part reads past the end of its row changes no prefix inside it.

use super::{
    Extents, Method,
    chunks::{Chunk, Chunks, Line},
    writer::{Arrays, Maybe, Writer, is_positive, less},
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
const SHORT_ROW: usize = 2;
/// From so many columns on, work-items that each take one read side by side anyway.
const MANY_COLUMNS: usize = 32;
/// The lengths of a part. Odd ones use different banks of local memory.
const SHARES: [usize; 2] = [7, 15];
/// The length of a part whose tuples leave no room for longer ones.
const WIDE_SHARE: usize = 3;
/// What the doubling of a tile costs, in positions of a part.
const DOUBLING_COST: usize = 4;
/// How many groups fill a compute unit.
const GROUPS_PER_UNIT: usize = 4;
/// So many tiles, one after another, take less time than two more launches.
const FEW_TILES: usize = 4;

pub struct Tiles {
    group_size: usize,
    /// The positions of a part, the parts of a line, and the rows of a tile.
    share: usize,
    parts: usize,
    rows: usize,
}

/// A work-item's place in its tile.
struct Seat {
    item: Expr,
    /// How many work-items have a part, and the test that this is one, unless all are. The others copy the last.
    seats: Expr,
    is_seated: Option<Expr>,
    number: Expr,
    row: Expr,
    part: Expr,
    column: Expr,
    columns: Expr,
    /// The rounds of doubling.
    rounds: Expr,
}

fn narrow(index: &Expr) -> Expr {
    Expr::apply(Pointwise::Cast(DType::I32), &[index])
}

fn widen(index: &Expr) -> Expr {
    index
        .as_integer()
        .map_or_else(|| Expr::apply(Pointwise::Cast(DType::I64), &[index]), |n| Expr::integer(DType::I64, n))
}

impl Tiles {
    /// The tiles for tuples of so many bytes, if tiles suit the shape and fit the device.
    pub fn choose(Extents { rows, len, columns }: Extents, bytes: usize, machine: &Machine) -> Option<Tiles> {
        let group_size = machine.group_size();
        if machine.processor == Processor::Cpu || len <= SHORT_ROW || columns >= MANY_COLUMNS.min(group_size / 4) {
            return None;
        }
        let fits = |share: &usize| (share + 1) * group_size * bytes < machine.local_bytes.min(32 << 10);
        let most_parts = group_size / columns;
        let cost = |share: &usize| len.div_ceil(most_parts * share) * (share + DOUBLING_COST);
        let share = SHARES.into_iter().filter(fits).min_by_key(cost).or(Some(WIDE_SHARE).filter(fits))?;
        let parts = len.div_ceil(share).min(most_parts);
        let rows = rows.min(most_parts / parts);
        Some(Tiles { group_size, share, rows, parts: if rows > 1 { parts } else { most_parts } })
    }

    /// A tile of one line is the commonest, and has a text of its own with no divisions.
    fn seat(&self, w: &mut Writer, chunks: &Chunks) -> Seat {
        let (item, columns) = (w.define("item", Expr::new(DType::I32, ExprKind::LocalId)), w.extents().columns);
        let (integer, rounds) =
            (|n: usize| Expr::integer(DType::I32, n as i64), self.parts.next_power_of_two().ilog2());
        if self.rows == 1 && columns == 1 {
            let [row, column, columns, seats, rounds] = [0, 0, 1, self.group_size, rounds as usize].map(integer);
            return Seat {
                number: item.clone(),
                part: item.clone(),
                item,
                seats,
                is_seated: None,
                row,
                column,
                columns,
                rounds,
            };
        }
        let sizes = [("seats", self.rows * self.parts * columns), ("parts", self.parts), ("rounds", rounds as usize)];
        let [seats, parts, rounds] = sizes.map(|(name, size)| narrow(&w.size(name, size)));
        let columns = if columns == 1 { integer(1) } else { narrow(&chunks.columns) };
        let number = w.define("seat", item.clone().index(Min, &seats - 1));
        let [rest, column] = w.divide(["rest", "column"], &number, &columns);
        let [row, part] = w.divide(["tile_row", "part"], &rest, &parts);
        Seat {
            is_seated: Some(w.define("is_seated", less(&item, &seats))),
            item,
            seats,
            number,
            row,
            part,
            column,
            columns,
            rounds,
        }
    }

    /// Turns the elements of a tile, whose rows have `len` positions, into their prefixes.
    fn scan_tile(&self, w: &mut Writer, tile: &Arrays, seat: &Seat, len: &Expr) {
        let positions: Vec<_> = (0..self.share as i64).map(|step| &seat.part * self.share as i64 + step).collect();
        let mut running = vec![w.load("own", tile, &seat.slot(len, &positions[0]))];
        for position in &positions[1..] {
            let next = w.load("own", tile, &seat.slot(len, position));
            running.push(w.combine(&running[running.len() - 1], &next));
        }

        let totals = w.local("totals", self.group_size);
        let total = w.define_all("total", running[self.share - 1].clone());
        let behind = |parts: Expr| (&seat.number - parts * &seat.columns).index(Max, 0);
        w.store(&totals, &seat.item, &total);
        w.repeat("round", [Expr::integer(DType::I32, 0), seat.rounds.clone()], 1, |w, round| {
            let distance = w.define("distance", Expr::integer(DType::I32, 1) << round);
            w.push(Statement::Barrier);
            let value = w.load("earlier", &totals, &behind(distance.clone()));
            w.push(Statement::Barrier);
            let joined = w.extend(&Maybe { value, exists: less(&(distance - 1), &seat.part) }, &total);
            w.assign(&total, joined);
            w.store(&totals, &seat.item, &total);
        });
        w.push(Statement::Barrier);

        let value = w.load("earlier", &totals, &behind(Expr::integer(DType::I32, 1)));
        let before = Maybe { value, exists: is_positive(&seat.part) };
        for (position, own) in positions.iter().zip(&running) {
            let prefix = w.extend(&before, own);
            // The slots past the end of a row are the next one's.
            let is_own = seat.is_seated.is_some().then(|| seat.and(less(position, len)));
            w.only_if(is_own, |w| w.store(tile, &seat.slot(len, position), &prefix));
        }
    }

    fn scan(&self, w: &mut Writer, chunk: &Chunk, seat: &Seat) {
        let (mut top, mut rows) = (chunk.row.clone(), Expr::integer(DType::I32, 1));
        if seat.is_seated.is_some() {
            let (all, most) = (w.size("rows", w.extents().rows), w.size("tile_rows", self.rows));
            top = w.define("top", top * &most);
            rows = w.define("live_rows", narrow(&(all - &top).index(Min, most)));
        }
        let (base, len) = (chunk.offset(&top, &chunk.start), narrow(&(&chunk.end - &chunk.start)));
        let (base, len) = (w.define("base", base), w.define("tile_len", len));
        let count = w.named("count", &rows * &len * &seat.columns);
        let spread: Vec<_> = (0..self.share as i64).map(|step| &seat.item + &seat.seats * step).collect();

        let tile = w.local("tile", self.group_size * self.share);
        let elements = spread.iter().map(|slot| w.element(&(&base + widen(&slot.clone().index(Min, &count - 1)))));
        let elements: Vec<_> = elements.collect();
        w.only_if(seat.is_seated.clone(), |w| {
            spread.iter().zip(&elements).for_each(|(slot, element)| w.store(&tile, slot, element));
        });
        w.push(Statement::Barrier);
        self.scan_tile(w, &tile, seat, &len);
        w.push(Statement::Barrier);

        let line =
            Line { row: top + widen(&seat.row), column: widen(&seat.column), slot: Expr::integer(DType::I32, 0) };
        if w.writes_prefixes {
            // A work-item's slots are a whole number of positions apart, so all are in its own column.
            let carry = chunk.carry(w, &line);
            for slot in &spread {
                w.only_if(Some(seat.and(less(slot, &count))), |w| {
                    let own = w.load("prefix", &tile, slot);
                    let prefix = w.extend_if_any(carry.as_ref(), &own);
                    w.output(&(&base + widen(slot)), &prefix);
                });
            }
        }
        if chunk.has_use_for_total(w) {
            let is_first = Expr::apply(
                Pointwise::And,
                &[&less(&seat.row, &rows), &less(&seat.part, &Expr::integer(DType::I32, 1))],
            );
            w.only_if((!chunk.is_walked()).then(|| seat.and(is_first)), |w| {
                let total = w.load("last", &tile, &seat.slot(&len, &(&len - 1)));
                chunk.pass_on(w, &line, &total);
            });
        }
        if chunk.is_walked() {
            w.push(Statement::Barrier);
        }
    }
}

impl Seat {
    /// Where a position of its line is in a tile whose rows have `len` of them.
    fn slot(&self, len: &Expr, position: &Expr) -> Expr {
        (&self.row * len + position) * &self.columns + &self.column
    }

    /// The test that it is seated, and that `test` holds.
    fn and(&self, test: Expr) -> Expr {
        self.is_seated.iter().fold(test, |test, is_seated| Expr::apply(Pointwise::And, &[is_seated, &test]))
    }
}

impl Method for Tiles {
    fn chunk(&self) -> usize {
        self.parts * self.share
    }

    fn can_walk(&self, Extents { rows, len, .. }: Extents, machine: &Machine) -> bool {
        rows >= GROUPS_PER_UNIT * machine.compute_units || len <= FEW_TILES * self.chunk()
    }

    fn write(&self, mut w: Writer) -> Kernel {
        let chunks = Chunks::new(&mut w, self.chunk(), 1);
        let (seat, group) = (self.seat(&mut w, &chunks), Expr::new(DType::I64, ExprKind::GroupId));
        chunks.each(&mut w, &group, |w, chunk| self.scan(w, chunk, &seat));
        let groups = w.extents().rows.div_ceil(self.rows) * chunks.tasks_a_row;
        w.finish(groups, self.group_size)
    }
}
