//! Loops and branches: the regions that reach the back end.
//!
//! A loop's operands are its state, the arrays whose rows it reads, its captures, and last its count, if it has one. Its
//! body takes the state, a row of each array and the captures, and gives the next state and then the rows to stack.
//!
//! The two bodies of a branch take all its operands but the last, which is the `bool` that chooses.

use super::{ArrayType, Body, Broken, Builder, DType, Graph, Id, Op, Pointwise, Region, RegionKind, Scalar, Scope};

/// How often a loop's body runs, and on what.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// How many arrays the state has.
    pub carried: usize,
    /// The most steps that it takes. This is the number of rows that it reads or stacks, and it has one if it does.
    pub len: Option<usize>,
    /// Whether its last operand, an `i64`, limits the steps too. Stacked rows that no step reaches are zero.
    pub counted: bool,
    /// Whether it starts at the last row that it reaches, and ends at the first.
    pub reversed: bool,
    /// Whether it seldom takes more than one step, so that its gradient had better start over for each than keep states.
    pub is_short: bool,
    /// A function of the body's parameters that is asked before each step whether to take it. There are then no rows.
    ///
    /// Its result spans the first axes of every array of the state. Each of its elements is a *lane*, which depends on
    /// no other, keeps its state once it is told to stop, and then raises no fault. The loop ends when all have stopped.
    pub test: Option<Body>,
}

/// The operands of a loop, or something for each of them.
pub struct LoopOperands<'a, T> {
    /// The state that it starts from.
    pub state: &'a [T],
    /// The arrays whose rows it reads.
    pub rows: &'a [T],
    /// The values that every step shares.
    pub captures: &'a [T],
    /// Its count.
    pub count: Option<&'a T>,
}

impl Loop {
    /// A loop over so many arrays, which has yet to be given a limit or a test.
    pub fn carrying(carried: usize) -> Loop {
        Loop { carried, len: None, counted: false, reversed: false, is_short: false, test: None }
    }

    /// Tells the operands apart.
    pub fn operands<'a, T>(&self, body: &Body, all: &'a [T]) -> LoopOperands<'a, T> {
        let (inputs, count) = all.split_at(body.parameters().len());
        let (arguments, captures) = inputs.split_at(body.arity());
        let (state, rows) = arguments.split_at(self.carried);
        LoopOperands { state, rows, captures, count: count.first() }
    }

    /// Its steps, with `count` as the node for its count.
    pub fn steps(&self, count: Option<Id>) -> Steps {
        Steps { len: self.len, count, reversed: self.reversed, is_short: self.is_short }
    }

    /// Turns the types of the body's parameters and results into those of the loop's operands and results.
    pub(super) fn type_ends(
        &self,
        arity: usize,
        inputs: &mut Vec<ArrayType>,
        outputs: &mut [ArrayType],
    ) -> Result<(), Broken> {
        let state = inputs.get(..self.carried).ok_or("a body takes the state")?;
        if outputs.get(..self.carried) != Some(state) {
            return Err("a step keeps the types of the state");
        }
        let has_lanes = |test: &Body| state.iter().all(|ty| ty.shape.starts_with(&test[test.results()[0]].ty.shape));
        if !self.test.as_ref().map_or(self.len.is_some() || self.counted, has_lanes) {
            return Err("a loop has a limit, or a test over the first axes of its state");
        }
        for ty in inputs[self.carried..arity].iter_mut().chain(&mut outputs[self.carried..]) {
            ty.shape.insert(0, self.len.filter(|_| self.test.is_none()).ok_or("a loop over rows has a length")?);
            super::check_limits(&ty.shape)?;
        }
        inputs.extend(self.counted.then(|| ArrayType::new(DType::I64, &[])));
        Ok(())
    }
}

/// The limits of a loop that is being built: see [`Loop`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Steps {
    /// As [`Loop::len`].
    pub len: Option<usize>,
    /// The node for its count.
    pub count: Option<Id>,
    /// As [`Loop::reversed`].
    pub reversed: bool,
    /// As [`Loop::is_short`].
    pub is_short: bool,
}

impl Steps {
    /// Exactly `len` steps.
    pub fn exactly(len: usize) -> Steps {
        Steps { len: Some(len), ..Steps::default() }
    }
}

/// A loop whose body is being added to the graph around it, and may use any earlier node.
pub struct OpenLoop {
    scope: Scope,
    operands: Vec<Id>,
    carried: usize,
}

impl OpenLoop {
    /// Begins a loop that starts from `state` and reads `rows`.
    pub fn new(builder: &mut Builder, state: &[Id], rows: &[Id]) -> OpenLoop {
        let row = |&id: &Id| ArrayType::new(builder.ty(id).dtype, &builder.ty(id).shape[1..]);
        let types: Vec<_> = state.iter().map(|&id| builder.ty(id).clone()).chain(rows.iter().map(row)).collect();
        OpenLoop { scope: Scope::open(builder, types), operands: [state, rows].concat(), carried: state.len() }
    }

    /// The state before a step.
    pub fn state(&self) -> &[Id] {
        &self.scope.arguments()[..self.carried]
    }

    /// The step's row of each array.
    pub fn row(&self) -> &[Id] {
        &self.scope.arguments()[self.carried..]
    }

    /// Ends the body, whose `results` are the next state and the rows to stack. Gives the last state and the stacks.
    pub fn close(self, builder: &mut Builder, steps: Steps, test: Option<Id>, results: &[Id]) -> Vec<Id> {
        let (both, captures) = self.scope.close(builder.graph, &[results, test.as_slice()].concat(), 0);
        let [body, tester] = both.split_results(results.len());
        let operands = [&self.operands, &captures, steps.count.as_slice()].concat();
        let (Steps { len, count, reversed, is_short }, test) = (steps, test.map(|_| tester));
        let looping = Loop { carried: self.carried, len, counted: count.is_some(), reversed, is_short, test };
        builder.region(RegionKind::Loop(looping), &body, &operands)
    }
}

impl Builder<'_> {
    /// `then` if `test` holds and else `otherwise`. What was added since `scope` was opened runs only if it is needed.
    pub fn cond(&mut self, scope: Scope, test: Id, then: &[Id], otherwise: &[Id]) -> Vec<Id> {
        let (both, mut operands) = scope.close(self.graph, &[then, otherwise].concat(), 0);
        let [then, otherwise] = both.split_results(then.len());
        operands.push(test);
        self.region(RegionKind::Cond(otherwise), &then, &operands)
    }

    /// The results of a branch on `operands`, computing both sides. The one that is not taken raises no fault.
    pub fn cond_as_select(&mut self, then: &Graph, otherwise: &Graph, operands: &[Id]) -> Vec<Id> {
        let test = operands[operands.len() - 1];
        let negated = self.apply(Pointwise::Not, &[test]);
        let sides = [self.inline_if(then, operands, test), self.inline_if(otherwise, operands, negated)];
        self.select_each(test, &sides[0], &sides[1])
    }

    /// For each pair, `then` where `test` holds and `otherwise` elsewhere. `test` spans their first axes.
    pub fn select_each(&mut self, test: Id, then: &[Id], otherwise: &[Id]) -> Vec<Id> {
        let select = |(&then, &otherwise): (&Id, &Id)| {
            let test = self.lead(test, &self.ty(then).shape.clone());
            if then == otherwise { then } else { self.apply(Pointwise::Select, &[test, then, otherwise]) }
        };
        then.iter().zip(otherwise).map(select).collect()
    }

    /// As [`Builder::inline`] if the scalar `live` is true. If not, the results mean nothing, but come soon and unfaulted.
    pub fn inline_if(&mut self, function: &Graph, arguments: &[Id], live: Id) -> Vec<Id> {
        let mut copies: Vec<Vec<Id>> = Vec::with_capacity(function.nodes.len());
        for (node, uses) in function.nodes.iter().zip(function.use_counts()) {
            let b = &mut self.graph.at(node.site);
            let operands = || -> Vec<Id> { node.operands.iter().map(|id| copies[id.index()][0]).collect() };
            copies.push(match &node.op {
                // Dead nodes may be what a branch was cut from. A copy would take the place of the branch's own.
                _ if uses == 0 => Vec::new(),
                &Op::Parameter(number) => vec![arguments[number]],
                &Op::Output(number, _) if matches!(function[node.operands[0]].op, Op::Region(_)) => {
                    vec![copies[node.operands[0].index()][number]]
                }
                Op::Check(_) => {
                    let (mut operands, idle) = (operands(), b.apply(Pointwise::Not, &[live]));
                    let idle = b.lead(idle, &node.ty.shape);
                    operands[1] = b.apply(Pointwise::Or, &[operands[1], idle]);
                    vec![b.add(node.op.clone(), &operands)]
                }
                Op::Region(region) if region.may_fail() => b.region_if(region, &operands(), live),
                Op::Region(region) => b.region(region.kind.clone(), &region.body, &operands()),
                op => vec![b.add(op.clone(), &operands())],
            });
        }
        function.results.iter().map(|id| copies[id.index()][0]).collect()
    }

    fn region_if(&mut self, Region { kind, body }: &Region, operands: &[Id], live: Id) -> Vec<Id> {
        match kind {
            RegionKind::Loop(looping) => {
                let LoopOperands { state, rows, captures, count } = looping.operands(body, operands);
                let none = self.full(&[], Scalar::zero(DType::I64));
                let count = count.map(|&count| self.apply(Pointwise::Select, &[live, count, none]));
                let open = OpenLoop::new(self, state, rows);
                let arguments = [open.state(), open.row(), captures].concat();
                let test = looping.test.as_ref().map(|test| {
                    let goes_on = self.inline_if(test, &arguments, live)[0];
                    let live = self.lead(live, &self.ty(goes_on).shape.clone());
                    self.apply(Pointwise::And, &[goes_on, live])
                });
                let results = self.inline_if(body, &arguments, live);
                open.close(self, looping.steps(count), test, &results)
            }
            RegionKind::Recurse(_) | RegionKind::Again => self.recursion_if(kind, body, operands, live),
            RegionKind::Cond(otherwise) => {
                let scope = Scope::open(self, []);
                let sides = [body, otherwise].map(|side| self.inline_if(side, operands, live));
                self.cond(scope, operands[operands.len() - 1], &sides[0], &sides[1])
            }
            _ => {
                let (arguments, rest) = operands.split_at(body.arity());
                let (captures, more) = rest.split_at(body.parameters().len() - body.arity());
                let scope = Scope::open(self, body.parameters()[..body.arity()].iter().map(|&id| body[id].ty.clone()));
                let results = self.inline_if(body, &[scope.arguments(), captures].concat(), live);
                let (body, captures) = scope.close(self.graph, &results, 0);
                self.region(kind.clone(), &body, &[arguments, &captures, more].concat())
            }
        }
    }
}

impl Region {
    /// Whether some operands could make it raise a fault, or run for as long as they like.
    pub fn may_fail(&self) -> bool {
        matches!(&self.kind, RegionKind::Loop(looping) if looping.len.is_none())
            || matches!(self.kind, RegionKind::Kernel(_) | RegionKind::Recurse(_) | RegionKind::Again)
            || self.bodies().any(|body| body.may_fail())
    }
}

impl Graph {
    /// As [`Region::may_fail`].
    pub fn may_fail(&self) -> bool {
        self.nodes.iter().any(|node| node.op.may_fail())
    }
}

impl Op {
    /// As [`Region::may_fail`]. Such a node must not be computed where the program would not have.
    pub fn may_fail(&self) -> bool {
        match self {
            Op::Check(_) => true,
            Op::Region(region) => region.may_fail(),
            _ => false,
        }
    }
}
