//! Orders a CPU's arithmetic so that its values fit the registers.
//!
//! The writer computes each term at all its points before the next term. That overlaps their latencies, but holds a
//! register for each point, and a driver keeps nearly the order that it is given. So where that order would spill, it is
//! scheduled again from its end: independent statements alternate only while registers are to spare. No bit changes.

use rustc_hash::FxHashMap;

use crate::{
    kernel::{Expr, ExprKind, Statement, Type, Var},
    target::Machine,
};

/// How many statements a core starts while it finishes one.
const LATENCY: usize = 8;

/// Orders each run of a block that only sets variables, and those of the blocks inside it.
pub fn relieve_registers(block: &mut [Statement], machine: &Machine) {
    for statement in block.iter_mut() {
        if let Statement::For { body, .. } | Statement::Forever(body) | Statement::If(_, body) = statement {
            relieve_registers(body, machine);
        }
    }
    for run in block.split_mut(|statement| definition(statement).is_none()) {
        let nodes = nodes(run, machine);
        // A few spills cost less than the overlap that another order loses.
        if pressure(&nodes) > 3 * machine.vector_registers() / 2 {
            // The other half are for constants, and for what a loop carries.
            let order = backwards(&nodes, machine.vector_registers() / 2);
            let ordered: Vec<_> = order.into_iter().rev().map(|position| run[position].clone()).collect();
            run.clone_from_slice(&ordered);
        }
    }
}

/// A statement, with others known by their positions in its run.
struct Node {
    /// Those whose values it reads.
    operands: Vec<usize>,
    /// Those that must come before it: its operands, and all earlier uses of a variable that it changes.
    earlier: Vec<usize>,
    /// The registers that its value takes until its last use.
    registers: usize,
    latency: usize,
    is_vector: bool,
}

fn definition(statement: &Statement) -> Option<(Var, &Expr)> {
    if let Statement::Let(var, value) | Statement::Assign(var, value) = statement { Some((*var, value)) } else { None }
}

fn nodes(run: &[Statement], machine: &Machine) -> Vec<Node> {
    let (mut writers, mut readers) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
    let node = |(position, statement): (usize, &Statement)| {
        let (var, value) = definition(statement).expect("a run only sets variables");
        let mut operands = Vec::new();
        value.each_variable(&mut |read| {
            operands.extend(writers.get(&read.0).filter(|writer| !operands.contains(*writer)));
            readers.entry(read.0).or_default().push(position);
        });
        let overtaken = readers.remove(&var.0).into_iter().flatten().filter(|&reader| reader != position);
        Node {
            earlier: overtaken.chain(writers.insert(var.0, position)).chain(operands.iter().copied()).collect(),
            operands,
            registers: if matches!(statement, Statement::Let(..)) { registers(value.ty, machine) } else { 0 },
            latency: if matches!(*value.kind, ExprKind::Var(_)) { 0 } else { LATENCY },
            is_vector: value.ty.lanes > 1,
        }
    };
    run.iter().enumerate().map(node).collect()
}

fn registers(ty: Type, machine: &Machine) -> usize {
    let is_in_vector_register = ty.lanes > 1 || ty.dtype.is_float();
    if is_in_vector_register { (ty.lanes * ty.dtype.bytes()).div_ceil(4 * machine.vector_lanes) } else { 0 }
}

/// The most registers that the values of a run hold at once, in the order that it has.
fn pressure(nodes: &[Node]) -> usize {
    let mut live = Live::new(nodes);
    (0..nodes.len()).rev().map(|position| live.pass(position)).max().unwrap_or(0)
}

/// An order, last first, that keeps each value as far from its uses as `budget` registers allow.
fn backwards(nodes: &[Node], budget: usize) -> Vec<usize> {
    let mut followers = vec![0; nodes.len()];
    nodes.iter().flat_map(|node| &node.earlier).for_each(|&earlier| followers[earlier] += 1);
    let mut ready: Vec<_> = (0..nodes.len()).filter(|&position| followers[position] == 0).collect();
    let (strands, mut live) = (strands(nodes), Live::new(nodes));
    let (mut order, mut due, mut now) = (Vec::new(), vec![0; nodes.len()], 0);
    let merit = |position: usize, live: &Live, wait: usize| {
        let fits = live.before(position) <= budget.max(live.registers);
        (fits.then_some(std::cmp::Reverse(wait)), strands[position], position)
    };
    while let Some(best) = (0..ready.len()).max_by_key(|&at| merit(ready[at], &live, due[ready[at]].max(now))) {
        let position = ready.swap_remove(best);
        now = now.max(due[position]) + 1;
        live.pass(position);
        order.push(position);
        nodes[position].operands.iter().for_each(|&operand| due[operand] = now + nodes[operand].latency);
        for &earlier in &nodes[position].earlier {
            followers[earlier] -= 1;
            ready.extend((followers[earlier] == 0).then_some(earlier));
        }
    }
    order
}

/// For each statement, the first of those that vectors connect it with. Finishing one strand frees all its registers.
fn strands(nodes: &[Node]) -> Vec<usize> {
    let mut links: Vec<_> = (0..nodes.len()).collect();
    let first = |links: &[usize], mut position: usize| {
        while links[position] != position {
            position = links[position];
        }
        position
    };
    for (position, node) in nodes.iter().enumerate() {
        for &earlier in node.earlier.iter().filter(|&&earlier| nodes[earlier].is_vector) {
            let (a, b) = (first(&links, position), first(&links, earlier));
            links[a.max(b)] = a.min(b);
        }
    }
    (0..nodes.len()).map(|position| first(&links, position)).collect()
}

/// The values that are still to be used, on a walk from the end of a run.
struct Live<'a> {
    nodes: &'a [Node],
    is_live: Vec<bool>,
    registers: usize,
}

impl<'a> Live<'a> {
    fn new(nodes: &'a [Node]) -> Live<'a> {
        Live { nodes, is_live: vec![false; nodes.len()], registers: 0 }
    }

    /// The registers that would be held before a statement, were it the next.
    fn before(&self, position: usize) -> usize {
        let born = self.nodes[position].operands.iter().filter(|&&operand| !self.is_live[operand]);
        let freed = if self.is_live[position] { self.nodes[position].registers } else { 0 };
        self.registers + born.map(|&operand| self.nodes[operand].registers).sum::<usize>() - freed
    }

    /// Walks past a statement, and gives the registers that are held before it.
    fn pass(&mut self, position: usize) -> usize {
        self.registers = self.before(position);
        self.nodes[position].operands.iter().for_each(|&operand| self.is_live[operand] = true);
        self.registers
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        graph::{DType, Pointwise},
        target::Target,
    };

    const VECTOR: Type = Type { dtype: DType::F32, lanes: 8 };

    fn read(var: usize) -> Expr {
        Expr::new(VECTOR, ExprKind::Var(Var(var)))
    }

    /// Squares `count` variables, and only then adds each square to the variable 0 and sets its source to that sum.
    fn squares(count: usize) -> Vec<Statement> {
        let square = |n| Statement::Let(Var(100 + n), Expr::apply(Pointwise::Mul, &[&read(n), &read(n)]));
        let sum = |n| Statement::Assign(Var(0), Expr::apply(Pointwise::Add, &[&read(0), &read(100 + n)]));
        let uses = (1..=count).flat_map(|n| [sum(n), Statement::Assign(Var(n % count + 1), read(0))]);
        (1..=count).map(square).chain(uses).collect()
    }

    /// The variables after a run, when each starts as its own number.
    fn outcome(run: &[Statement]) -> Vec<usize> {
        let mut values: Vec<_> = (0..200).collect();
        for (var, value) in run.iter().filter_map(definition) {
            let mut mixed = 1_usize;
            value.each_variable(&mut |read| mixed = mixed.wrapping_mul(31).wrapping_add(values[read.0]));
            values[var.0] = mixed;
        }
        values
    }

    #[test]
    fn a_run_that_would_spill_is_made_to_fit_and_keeps_its_meaning() {
        let (machine, mut run) = (Target::cpu().into(), squares(40));
        assert_eq!(pressure(&nodes(&run, &machine)), 40);
        relieve_registers(&mut run, &machine);
        assert!(pressure(&nodes(&run, &machine)) <= 8);
        assert_eq!(outcome(&run), outcome(&squares(40)));
    }

    #[test]
    fn a_run_that_fits_keeps_its_order() {
        let mut run = squares(16);
        relieve_registers(&mut run, &Target::cpu().into());
        assert_eq!(format!("{run:?}"), format!("{:?}", squares(16)));
    }
}
