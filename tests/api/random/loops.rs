//! Loops, as a step of random programs. Their state is integers, so that every device must give the same bits.

use arraze::prelude::*;
use fastrand::Rng;

use super::{
    generator::{Generator, Value},
    primitives::Typed,
    seeds,
};
use crate::{
    agreement::{EXACT, Inputs, Trial},
    support::schedules,
};

type Grid = Expr3<i32>;
/// Two grids and a clock.
type State = (Grid, Grid, Expr0<i32>);

/// A part of a loop's body. Between them they make loops of lanes, stencils, and loops that the host must drive.
#[derive(Clone, Copy, Debug)]
enum Move {
    Swap,
    AddRow,
    AddClock,
    Shift([isize; 3], Boundary<i32>),
    PinEdge,
    SumAlong(usize),
    BestOfTable(usize),
    LookUp,
    Branch,
    Repeat(usize),
    RepeatByClock,
    RoundUp,
}

/// What ends a loop.
#[derive(Clone, Copy, Debug)]
enum Limit {
    Length,
    Count,
    Rows,
    Test,
    TestOfEachRow,
}

#[derive(Clone, Debug)]
struct Script {
    moves: Vec<Move>,
    limit: Limit,
    steps: usize,
    returns_clock: bool,
}

impl Move {
    fn random(random: &mut Rng) -> Move {
        let offset = [(); 3].map(|()| if random.bool() { 0 } else { random.isize(-2..=2) });
        let boundary = [Boundary::Constant(7), Boundary::Edge, Boundary::Reflect, Boundary::Wrap][random.usize(..4)];
        let (shift, table) = (Move::Shift(offset, boundary), Move::BestOfTable([3, 37][random.usize(..2)]));
        let others =
            [Move::Swap, Move::AddRow, Move::AddClock, Move::PinEdge, Move::LookUp, Move::Branch, Move::RoundUp];
        let all = [
            &others[..],
            &[shift; 4],
            &[table, Move::SumAlong(random.usize(..3)), Move::Repeat(random.usize(..4)), Move::RepeatByClock],
        ];
        random.choice(all.concat()).unwrap()
    }

    fn apply(self, (a, b, clock): State, row: Grid) -> State {
        let table = |len: usize| arange(len) * arange(len) + 1;
        let (a, b) = match self {
            Move::Swap => (b, a),
            Move::AddRow => (a + row, b),
            Move::AddClock => (a + clock, b),
            Move::Shift(offset, boundary) => (a * 3 + (a ^ b).at_offset(offset, boundary), b + 1),
            Move::PinEdge => (a.with_slice(s![.., ..1, ..], 5), b),
            Move::SumAlong(axis) => (a, b + a.sum_axis(Axis(axis)).insert_axis(Axis(axis))),
            Move::BestOfTable(len) => (a, b + (a.insert_axis(Axis(3)) ^ table(len)).max_axis(Axis(3))),
            Move::LookUp => (a + table(8).at(b & 7), b),
            Move::Branch => cond((clock % 2).eq(0), || (a - b, b), || (a, b * 5)),
            Move::Repeat(steps) => iterate(steps, (a, b), |(a, b)| (b, a + b)),
            Move::RepeatByClock => iterate(clock & 3, (a, b), |(a, b)| (a ^ b, b * 3)),
            Move::RoundUp => (a.mapv(|a| while_loop(a, |a| (a & 3).ne(0), |a| a + 1)), b ^ a),
        };
        (a, b, clock)
    }
}

impl Script {
    fn random(random: &mut Rng) -> Script {
        let limits = [Limit::Length, Limit::Length, Limit::Count, Limit::Rows, Limit::Test, Limit::TestOfEachRow];
        Script {
            moves: (0..random.usize(1..=4)).map(|_| Move::random(random)).collect(),
            limit: random.choice(limits).unwrap(),
            steps: random.usize(1..=5),
            returns_clock: random.usize(..4) == 0,
        }
    }

    fn run(&self, x: Grid, y: Grid) -> Grid {
        let step = |state: State, row: Grid| {
            let (a, b, clock) = self.moves.iter().fold(state, |state, next| next.apply(state, row));
            (a * 5 + b, b, clock + 1)
        };
        let until = |x: Grid, y: Grid, end: Expr0<i32>| while_loop((x, y, scalar(0)), |s| s.2.lt(end), |s| step(s, y));
        let (start, first) = ((x, y, scalar(0)), |x: Grid| x.flatten().index_axis(Axis(0), 0));
        let (a, b, clock) = match self.limit {
            Limit::Length => iterate(self.steps, start, |state| step(state, y)),
            Limit::Count => iterate(first(x) & 3, start, |state| step(state, y)),
            Limit::Test => until(x, y, scalar(self.steps as i32)),
            Limit::Rows => {
                let rows = vmap(arange(self.steps), |number| y * number + x);
                let ((a, b, clock), trail) = fold_map(rows, start, |state, row| (step(state, row), state.0 ^ state.1));
                (a + trail.index_axis(Axis(0), self.steps / 2), b, clock)
            }
            Limit::TestOfEachRow => {
                let rows = (x.insert_axis(Axis(1)), y.insert_axis(Axis(1)));
                let (a, b, clocks) = vmap(rows, |(x, y)| until(x, y, first(x) & 3));
                (a.reshape(x.dim()), b.reshape(x.dim()), clocks.sum())
            }
        };
        if self.returns_clock { a - b + clock } else { a }
    }
}

/// Runs a random loop over the value and a partner, seen as the three axes around one of their own.
pub fn repeat<T: Typed + Integer>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let (Axis(axis), shape) = (g.axis_of(x).filter(|_| x.error.is_none() && !x.shape().contains(&0))?, x.shape());
    let y = Some(g.partner::<T>(&shape)).filter(|y| y.error.is_none())?;
    let around =
        [&shape[..axis], &shape[axis..=axis], &shape[axis + 1..]].map(|extents| extents.iter().product::<usize>());
    let (script, grid) = (Script::random(&mut g.random), |x: ExprD<T>| x.broadcast(&shape[..]).cast().reshape(around));
    let result = script.run(grid(x.array), grid(y.array)).reshape(&shape[..]).cast::<T>();
    g.define(format!("{script:?} on {x} and {y} as {around:?}"), &[x.line, y.line], result, None);
    Some(())
}

#[test]
fn random_loops_agree_under_both_schedules() {
    for seed in seeds(2) {
        let trial = Trial::new(move |program| {
            let mut random = Rng::with_seed(seed);
            for _ in 0..4 {
                let shape = [[1, 2, 9], [3, 7, 41], [1, 4, 70]];
                let shape = shape.map(|extents: [usize; 3]| random.choice(extents).unwrap());
                let [x, y] = [(); 2].map(|()| program.input(Array::from_shape_simple_fn(shape, || random.i32(..))));
                let script = Script::random(&mut random);
                program.agrees(&format!("seed {seed}: {script:?} on {shape:?}"), script.run(x, y), EXACT);
            }
        });
        trial.assert_holds(schedules(), &[Rewriting::Stable], &[Inputs::Arguments]);
    }
}
