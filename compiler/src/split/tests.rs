//! Staged functions against whole ones, on the interpreter and in integers, so that any difference is a mistake.

use ndarray::{Array2, ArrayD, Axis, s};

use super::{Blocks, Members, execute, split, split_at_filters};
use crate::{
    error::Result,
    graph::{Graph, HostArray, Op, Scalar, Site},
    interpret::interpret,
    ops::{Boundary, Key, Scan, arange, check, concatenate, cond, fold, fold_map, grad, iterate, recurse, scalar},
    ops::{vmap, while_loop},
    pipeline::optimise,
    staged::{Layout, Part, Spread, Staged, Step, Task, Team, Transfer},
    target::Rewriting,
    trace::{Expr0, Expr1, Expr2, ExprD, trace},
    tree::{Arrays, Structure},
};

type Grid = Expr2<i64>;
type Program = fn(Grid) -> ExprD<i64>;

struct Interpreters;

impl Members for Interpreters {
    /// An array, and the member that holds it.
    type Block = (usize, HostArray);

    fn is_here(&self, _: usize) -> bool {
        true
    }

    fn compute(&self, tasks: Vec<(&Task, Vec<Self::Block>)>) -> Result<Vec<Vec<Self::Block>>> {
        let run = |(task, inputs): (&Task, Vec<Self::Block>)| {
            task.graph.verify().unwrap();
            let (holders, arrays): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
            assert!(holders.iter().all(|&holder| holder == task.member));
            Ok(interpret(&task.graph, &arrays)?.into_iter().map(|array| (task.member, array)).collect())
        };
        tasks.into_iter().map(run).collect()
    }

    fn exchange(
        &self,
        transfers: Vec<(&Transfer, Option<Self::Block>)>,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Blocks<Self::Block>> {
        let copy = |(transfer, source): (&Transfer, Option<Self::Block>)| {
            let (holder, array) = source.unwrap();
            assert_eq!((holder, array.ty()), (transfer.from, transfer.source_ty.clone()));
            Some((transfer.to, part_of(&array, &transfer.part)))
        };
        meanwhile().map(|()| transfers.into_iter().map(copy).collect())
    }

    fn check(&self, _: Vec<Self::Block>) -> Result<()> {
        Ok(())
    }

    fn decide(&self, number: Blocks<Self::Block>) -> Result<Scalar> {
        let (_, number) = number[0].clone().unwrap();
        Ok(crate::with_dtype!(number.dtype(), T => Scalar::new(number.as_slice::<T>()[0])))
    }
}

fn part_of(array: &HostArray, part: &Part) -> HostArray {
    interpret(&part.cut(&array.ty(), Site::caller()), std::slice::from_ref(array)).unwrap().remove(0)
}

fn grid(rows: usize) -> HostArray {
    HostArray::new(Array2::from_shape_fn((rows, 4), |(i, j)| ((i * 4 + j + 3).pow(3) % 101) as i64 - 50).into_dyn())
}

fn staged(program: Program, x: &HostArray, team: &Team) -> (Graph, Staged) {
    let traced = trace(&program, &Structure::default(), &[x.ty()], &[], Site::caller()).unwrap();
    let graph = optimise(&traced.graph, Rewriting::Stable).unwrap().graph;
    let staged = split(&graph, &[team.layout_for(&x.ty())], team);
    (graph, staged)
}

/// The first result of the whole function, and of the staged one.
fn both(program: Program, x: &HostArray, team: &Team) -> [Result<ArrayD<i64>, String>; 2] {
    let (graph, staged) = staged(program, x, team);
    let block = |member| Some((member, part_of(x, &staged.parameters[0].layout.part_of(member)?)));
    let results = execute(&staged, &Interpreters, vec![(0..team.weights.len()).map(block).collect()]);
    let joined = results.map(|results| {
        let blocks: Vec<_> = results[0].iter().flatten().map(|(_, block)| block.get::<i64>().view()).collect();
        match staged.results[0].layout {
            Layout::Split { axis, .. } => ndarray::concatenate(Axis(axis), &blocks).unwrap(),
            _ => blocks[blocks.len() - 1].to_owned(),
        }
    });
    let whole = interpret(&graph, std::slice::from_ref(x)).map(|results| results[0].get().clone());
    [whole, joined].map(|outcome| outcome.map_err(|error| error.to_string()))
}

fn team(weights: &[f64], least_bytes: usize, replicates: bool) -> Team {
    Team { weights: weights.to_vec(), least_bytes, replicates }
}

fn smooth(u: Grid, boundary: Boundary<i64>) -> Grid {
    u.at_offset([-1, 0], boundary) + u.at_offset([1, 1], boundary) * 3 - u
}

fn column(x: Grid) -> Expr1<i64> {
    x.index_axis(Axis(1), 1)
}

fn with_copied_edges(u: Grid) -> Grid {
    let u = u.with_slice(s![1..-1, ..], u.slice(s![2.., ..]) - u.slice(s![..-2, ..]));
    u.with_slice(s![0, ..], u.slice(s![1, ..])).with_slice(s![.., -1], u.slice(s![.., 0]))
}

fn halvings(n: Expr0<i64>) -> Expr0<i64> {
    while_loop((n, scalar(0)), |(n, _)| n.ne(0), |(n, count)| (n / 2, count + 1)).1
}

macro_rules! programs {
    ($x:ident: $($body:expr,)*) => { &[$((stringify!($body), |$x| $body.into_dyn()),)*] };
}

const PROGRAMS: &[(&str, Program)] = programs! { x:
    x,
    x * 2 - x.max_axis(Axis(0)) + x.sum_axis(Axis(1)).insert_axis(Axis(1)),
    x.slice(s![..;-1, ..]) + x.slice(s![0, ..]),
    x.slice(s![1..;3, ..;-2]).t(),
    x.with_slice(s![..;-2, 1], 7).with_slice(s![1..;3, ..], x.slice(s![1..;3, ..;-1])),
    x.flatten().slice(s![1..-1]).reshape((2, x.len() / 2 - 1)),
    x.t().flatten(),
    concatenate(Axis(0), [x, x.slice(s![..0, ..]), -x]),
    x.pad([[2, 5], [1, 0]], Boundary::Edge),
    x.pad([[2, 1], [0, 0]], Boundary::Reflect) + x.pad([[1, 2], [0, 0]], Boundary::Wrap),
    x.pad([[40, 9], [0, 0]], Boundary::Reflect) + x.pad([[9, 40], [0, 0]], Boundary::Constant(3)),
    (x % 3).argmax().cast::<i64>() + (x % 5).argmin_axis(Axis(0)).cast::<i64>() + x.t().argmin().cast::<i64>(),
    x.t().dot(x).dot(x.t()),
    x.dot(x.t()).sum_axis(Axis(0)),
    (x.insert_axis(Axis(0)) - x.insert_axis(Axis(1))).abs().sum_axis(Axis(1)),
    x.cumsum(Axis(0)) + x.cumsum(Axis(1)),
    x.scan_with(Scan::along(Axis(0)).reverse().exclusive(), 0, |a, b| a + b),
    (x, x + 1).scan(Axis(0), (1, 0), |(a, b), (c, d)| (a * c, b * c + d)).1,
    (x, x + 1).reduce(Axis(0), (1, 0), |(a, b), (c, d)| (a * c, b * c + d)).1,
    x.sort(Axis(0)) + x.sort(Axis(1)),
    (x.flatten().abs() % 3).bincount(3).cast::<i64>(),
    Grid::ones((2, 4)).scatter_add(column(x).abs() % 2, x),
    x.scatter_add(x.slice(s![0, ..2]).abs() % 3, x.slice(s![..2, ..])),
    x.take(Axis(0), x.slice(s![0, ..2]).abs() % x.nrows() as i64),
    x.take(Axis(0), column(x).abs() % 3),
    column(x).filter(column(x).gt(0)).sum(),
    Key::new(7).bits(x.len() - 1).cast::<i64>() + arange(x.len() - 1).cast::<i64>(),
    grad(x.slice(s![0, ..]).cast::<f64>(), |w| x.cast::<f64>().dot(w).powi(2).sum()).cast::<i64>(),
    iterate(5, x, |u| smooth(u, Boundary::Constant(1))),
    iterate(2, x, |u| smooth(u, Boundary::Reflect) + x.at_offset([2, 0], Boundary::Edge)),
    iterate(3, x, |u| smooth(u, Boundary::Wrap)),
    iterate(3, x, |u| iterate(3, u, with_copied_edges) - u.max()),
    iterate(2, (x, scalar(1)), |(u, k)| (smooth(u, Boundary::Edge) + k, k * 2)).0,
    iterate(x.max().cast::<i32>() % 4, x.slice(s![0, ..]), |w| x.dot(w).dot(x) % 1000),
    while_loop(x, |u| u.abs().max().gt(3), |u| u / 2),
    vmap(x, |row| vmap(row, halvings)),
    fold(x, x.slice(s![0, ..]), |sum, row| sum * 3 + row),
    fold_map(x.t(), column(x), |sum, row| (sum * 3 + row, smooth(sum.insert_axis(Axis(1)), Boundary::Edge))).1,
    cond(x.sum().gt(0), || smooth(x, Boundary::Edge), || -x) + cond(x.sum().lt(0), || x - x.max(), || x),
    vmap(column(x), |n| recurse(n, |n, again| cond(n.le(0), || n, || again(n - 7) * 2))),
    check(x, arange(x.nrows()).lt(x.nrows() as i32 - 1), "the last row").slice(s![0, ..]),
    x.slice(s![0, ..]).at(arange(x.nrows()) * 2).slice(s![..1]),
};

#[test]
fn pieces_give_what_the_whole_does() {
    let teams =
        [team(&[1.0, 1.0], 0, false), team(&[0.0, 5.0, 0.0, 1.0, 2.0], 0, true), team(&[1.0, 2.0, 1.0], 200, false)];
    for (name, program) in PROGRAMS {
        for (rows, team) in [3, 11].into_iter().flat_map(|rows| teams.iter().map(move |team| (rows, team))) {
            let [whole, joined] = both(*program, &grid(rows), team);
            assert_eq!(joined, whole, "{name} on {rows} rows, for {team:?}");
        }
    }
}

#[test]
fn stencil_loops_take_several_steps_on_one_halo() {
    for (name, program) in PROGRAMS.iter().filter(|(name, _)| name.starts_with("iterate") || name.starts_with("fold")) {
        for replicates in [false, true] {
            let [whole, joined] = both(*program, &grid(200), &team(&[2.0, 1.0, 1.0], 1000, replicates));
            assert_eq!(joined, whole, "{name}");
        }
    }
}

#[test]
fn a_cluster_computes_the_interior_while_its_halos_travel() {
    let heat: Program = |x| iterate(100, x, |u| smooth(u, Boundary::Constant(0))).into_dyn();
    let (_, staged) = staged(heat, &grid(300), &team(&[1.0; 3], 0, true));
    let Step::Repeat(repeat) = &staged.steps[0].0 else { panic!("{staged}") };
    let [(Step::Stage(round), _)] = &repeat.step.steps[..] else { panic!("{staged}") };
    let (early, late) = round.tasks.split_at(round.early);
    let needs_halo = |task: &Task| round.transfers.iter().any(|halo| task.inputs.contains(&halo.copy));
    assert!(early.len() == 3 && !early.iter().any(needs_halo) && late.iter().all(needs_halo), "{staged}");
    for (_, node) in
        late.iter().flat_map(|task| task.graph.nodes()).filter(|(_, node)| matches!(node.op, Op::Output(..)))
    {
        assert_eq!(node.ty.shape[0], 3 * round.transfers[0].ty().shape[0], "a late loop spans a rim and two halos");
    }
}

/// The results of a function whose arguments and results are whole arrays, of which a filter's have no gaps.
fn run_whole(function: &Staged, arguments: &[HostArray], is_filter: bool) -> Result<Vec<HostArray>> {
    let cut = |(x, Spread { layout, slots, .. }): (&HostArray, &Spread)| {
        (0..slots.len()).map(|member| Some((member, part_of(x, &layout.part_of(member)?)))).collect()
    };
    let results = execute(function, &Interpreters, arguments.iter().zip(&function.parameters).map(cut).collect())?;
    let counts = || results[0].iter().flatten().map(|(_, count)| count.as_slice::<i64>()[0] as usize);
    let join = |(number, blocks): (usize, &Blocks<(usize, HostArray)>)| {
        crate::with_dtype!(function.results[number].ty.dtype, T => {
            let mut blocks: Vec<_> = blocks.iter().flatten().map(|(_, block)| block.get::<T>().view()).collect();
            if is_filter && number > 0 {
                let halves = blocks.into_iter().zip(counts()).map(|(block, count)| block.split_at(Axis(0), count));
                let (kept, dropped): (Vec<_>, Vec<_>) = halves.unzip();
                blocks = [kept, dropped].concat();
            }
            HostArray::new(if let [only] = &blocks[..] { only.to_owned() } else { ndarray::concatenate(Axis(0), &blocks).unwrap() })
        })
    };
    Ok(results.iter().enumerate().map(join).collect())
}

#[test]
fn filters_can_stay_in_their_blocks() {
    let programs: &[(&str, Program)] = programs! { x:
        (x * 2).filter(column(x).gt(0)).sum_axis(Axis(0)),
        x.filter(!column(x).gt(0)).cumsum(Axis(0)).sum(),
        x.filter(column(x).gt(1000)).sum(),
        { let (a, b) = (x, column(x) + 1).filter((column(x) % 3).eq(0)); a.sum() * b.max() },
        { let y = x.filter(column(x).gt(-20)); y.filter(column(y).lt(20)).sum() },
        { let (a, b) = x.partition(column(x).gt(x.sum() / 100)); a.sum() - 3 * b.sum() },
        column(x).gt(0).nonzero().cast::<i64>().sum(),
        x.filter(check(column(x), column(x).lt(40), "too large").gt(0)).sum(),
    };
    let (x, team) = (grid(30), team(&[2.0, 0.0, 1.0, 1.0], 100, false));
    for (name, program) in programs {
        let (graph, _) = staged(*program, &x, &team);
        let parts = split_at_filters(&graph, &[team.layout_for(&x.ty())], &team);
        assert!(parts.len() > 1 && parts.iter().all(|part| part.collected.is_empty()), "{name}\n{graph}");
        let (rest, filters) = parts.split_last().unwrap();
        let arguments = filters.iter().try_fold(vec![x.clone()], |arguments, filter| {
            run_whole(filter, &arguments, true).map(|kept| [arguments, kept].concat())
        });
        let outcomes =
            [arguments.and_then(|all| run_whole(rest, &all, false)), interpret(&graph, std::slice::from_ref(&x))];
        let [joined, whole] = outcomes
            .map(|outcome| outcome.map(|results| results[0].get::<i64>().clone()).map_err(|error| error.to_string()));
        assert_eq!(joined, whole, "{name}");
    }
}

#[test]
fn only_halos_carries_and_partial_results_are_exchanged() {
    const ROW: u64 = 4 * 8;
    let cases: &[(Program, u64)] = &[
        (|x| (x * 2).sum_axis(Axis(1)).into_dyn(), 0),
        (|x| vmap(x, |row| vmap(row, halvings)).into_dyn(), 0),
        (|x| Key::new(7).bits(x.dim()).cast::<i64>().max().into_dyn(), 8),
        (|x| (x.slice(s![1.., ..]) - x.slice(s![..-1, ..])).sum().into_dyn(), ROW + 8),
        (|x| (x - x.sum_axis(Axis(0))).into_dyn(), 2 * ROW),
        (|x| x.cumsum(Axis(0)).into_dyn(), ROW),
        (|x| x.t().dot(x).into_dyn(), 4 * ROW),
        (|x| (x.flatten().abs() % 3).bincount(3).cast::<i64>().into_dyn(), 3 * 4),
        (|x| iterate(100, x, |u| smooth(u, Boundary::Constant(0))).into_dyn(), 100 * 2 * ROW),
        (|x| iterate(100, x, |u| smooth(u, Boundary::Wrap)).into_dyn(), 100 * 4 * ROW),
        (|x| iterate(100, x, with_copied_edges).into_dyn(), 100 * 2 * ROW),
    ];
    for (number, &(program, bytes)) in cases.iter().enumerate() {
        let (_, staged) = staged(program, &grid(1024), &team(&[1.0, 1.0], 4096, false));
        assert_eq!((staged.exchanged_bytes(), staged.collected.len()), (bytes, 0), "case {number}");
    }
    let (_, sort) = staged(|x| x.sort(Axis(0)).into_dyn(), &grid(1024), &team(&[1.0, 1.0], 4096, false));
    assert_eq!((sort.exchanged_bytes(), sort.collected[0].site.line()), (512 * ROW, line!() - 1));
}
