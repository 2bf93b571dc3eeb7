//! Nodes that hold functions of their own.
//!
//! A region's operands are its body's *arguments*, then the outer values that the body *captures*, then whatever its
//! kind adds. A node has one type, so a region is only a token, and an [`Op::Output`] reads each of its results.
//!
//! `pipeline::optimise` expands those that transform their bodies. A pass that does not know regions copies them.

use std::{
    convert::Infallible,
    hash::{Hash, Hasher},
    iter,
    ops::Deref,
    sync::Arc,
};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ArrayType, Broken, Builder, DType, Graph, Id, Loop, Op, Operands, View, check_limits};

/// A function, and what to do with it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// What it computes from the body.
    pub kind: RegionKind,
    /// The function.
    pub body: Body,
}

/// What a [`Region`] computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RegionKind {
    /// The body's results, as its derivatives compute them.
    Call,
    /// The tangents of the body's results. It takes one more operand for each argument: its tangent.
    Jvp,
    /// The cotangents of the arguments. The further operands are the cotangents of the body's first results.
    Vjp,
    /// The body's results for each row of the arguments, stacked.
    Vmap,
    /// The body's results, whose derivative computes the body again.
    Checkpoint,
    /// The body's results, with the user's derivative. The further operands are what that rule captures.
    Custom(Rule),
    /// The tangents of the results of a region of this kind in reverse mode, which only transposition can evaluate.
    ///
    /// It has that region's operands, then values saved for the way back, then the tangents of the operands marked here.
    Pullback(Box<RegionKind>, Box<[bool]>),
    /// The state after the body has been applied to it again and again, then what the steps stack.
    Loop(Loop),
    /// The results of the body if the last operand is true, and else of this one.
    Cond(Body),
    /// The body's results, after a kernel of the user's has read the operands and written to copies of those results.
    Kernel(Box<super::UserLaunch>),
    /// The results of a body that may call itself, for each lane of this shape: see [`recursion`](super::recursion).
    Recurse(super::Shape),
    /// A call of the `Recurse` region around it.
    Again,
}

/// A user's own derivative of `y = f(x)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// The function from `x`, `y` and the tangent of `x` to that of `y`.
    Forward(Body),
    /// The function from `x`, `y` and the cotangent of `y` to that of `x`.
    Reverse(Body),
    /// Not traced, because it lies too deep inside other rules: one that calls its own function has no end.
    TooDeep,
}

/// A graph whose parameters are its arguments, then its captures. Clones share it, and only clones are equal.
#[derive(Clone, Debug)]
pub struct Body {
    graph: Arc<Graph>,
    arity: usize,
}

impl Body {
    /// The function whose first `arity` parameters are its arguments.
    pub fn new(graph: Graph, arity: usize) -> Body {
        Body { graph: Arc::new(graph), arity }
    }

    /// How many arguments it has.
    pub fn arity(&self) -> usize {
        self.arity
    }

    /// Two functions of the same parameters: one gives the first `count` results, and the other the rest.
    pub fn split_results(&self, count: usize) -> [Body; 2] {
        let (first, rest) = self.results.split_at(count.min(self.results.len()));
        [first, rest].map(|results| {
            let part = Graph { results: results.to_vec(), ..Graph::clone(self) };
            Body::new(part.pruned(), self.arity)
        })
    }

    /// Whether forward mode can pass through it: no rule in it, at any depth, is for reverse mode alone.
    pub fn has_forward_mode(&self) -> bool {
        self.nodes().all(|(_, node)| match &node.op {
            Op::Region(Region { kind: RegionKind::Custom(Rule::Reverse(_)), .. }) => false,
            Op::Region(Region { kind: RegionKind::Custom(Rule::Forward(rule)), .. }) => rule.has_forward_mode(),
            Op::Region(region) => region.bodies().all(Body::has_forward_mode),
            _ => true,
        })
    }
}

impl Deref for Body {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Body) -> bool {
        Arc::ptr_eq(&self.graph, &other.graph)
    }
}

impl Eq for Body {}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.graph).hash(state);
    }
}

impl Rule {
    /// Its function, if that was traced.
    pub fn body(&self) -> Option<&Body> {
        match self {
            Rule::Forward(body) | Rule::Reverse(body) => Some(body),
            Rule::TooDeep => None,
        }
    }
}

impl Region {
    /// The type of the node itself, which holds no elements.
    pub fn token() -> ArrayType {
        ArrayType::new(DType::Bool, &[0])
    }

    /// The functions that it runs. A rule is not one of them.
    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        iter::once(&self.body).chain(match &self.kind {
            RegionKind::Loop(looping) => looping.test.as_ref(),
            RegionKind::Cond(otherwise) => Some(otherwise),
            _ => None,
        })
    }

    /// The same region, with what `pass` makes of each of its [`Region::bodies`].
    pub fn map_bodies(&self, mut pass: impl FnMut(&Body) -> Graph) -> Region {
        let Ok(region) = self.try_map_bodies(|body| Ok::<_, Infallible>(pass(body)));
        region
    }

    /// As [`Region::map_bodies`], for a pass that may fail.
    pub fn try_map_bodies<E>(&self, mut pass: impl FnMut(&Body) -> Result<Graph, E>) -> Result<Region, E> {
        let Region { mut kind, mut body } = self.clone();
        let other = match &mut kind {
            RegionKind::Loop(looping) => looping.test.as_mut(),
            RegionKind::Cond(otherwise) => Some(otherwise),
            _ => None,
        };
        for body in iter::once(&mut body).chain(other) {
            *body = Body::new(pass(body)?, body.arity);
        }
        Ok(Region { kind, body })
    }

    /// The types of its results, on operands of these types.
    pub fn outputs(&self, operands: &[&ArrayType]) -> Result<Vec<ArrayType>, Broken> {
        let Region { kind, body } = self;
        let types = |ids: &[Id]| -> Vec<_> { ids.iter().map(|&id| body[id].ty.clone()).collect() };
        let (mut inputs, mut outputs) = (types(body.parameters()), types(body.results()));
        let arguments = inputs[..body.arity].to_vec();
        let captures = |rule: &Rule| -> Vec<_> {
            let of = |rule: &Body| rule.parameters()[rule.arity..].iter().map(|&id| rule[id].ty.clone()).collect();
            rule.body().map_or_else(Vec::new, of)
        };
        match kind {
            RegionKind::Call | RegionKind::Checkpoint | RegionKind::Kernel(_) | RegionKind::Again => {}
            RegionKind::Recurse(lanes) => super::recursion::type_ends(lanes, operands, &mut inputs, &mut outputs)?,
            RegionKind::Jvp => inputs.extend(arguments),
            RegionKind::Vjp => {
                let seeded = operands.len().saturating_sub(inputs.len());
                inputs.extend(std::mem::replace(&mut outputs, arguments).into_iter().take(seeded));
            }
            RegionKind::Vmap => {
                let rows = operands.first().and_then(|ty| ty.shape.first()).ok_or("a map has rows to run along")?;
                for ty in inputs[..body.arity].iter_mut().chain(&mut outputs) {
                    ty.shape.insert(0, *rows);
                    check_limits(&ty.shape)?;
                }
            }
            RegionKind::Custom(rule) => inputs.extend(captures(rule)),
            RegionKind::Pullback(kind, marks) => {
                return Region { kind: (**kind).clone(), body: body.clone() }.outputs(&operands[..marks.len()]);
            }
            RegionKind::Loop(looping) => looping.type_ends(body.arity, &mut inputs, &mut outputs)?,
            RegionKind::Cond(_) => inputs.push(ArrayType::new(DType::Bool, &[])),
        }
        if inputs.iter().eq(operands.iter().copied()) { Ok(outputs) } else { Err("a region's operands fit its body") }
    }
}

impl Builder<'_> {
    /// The results of a region on `operands`.
    pub fn region(&mut self, kind: RegionKind, body: &Body, operands: &[Id]) -> Vec<Id> {
        let region = Region { kind, body: body.clone() };
        let types = region.outputs(&operands.iter().map(|&id| self.ty(id)).collect::<Vec<_>>());
        let token = self.add(Op::Region(region), operands);
        types.into_iter().flatten().enumerate().map(|(number, ty)| self.add(Op::Output(number, ty), &[token])).collect()
    }

    /// The results of `function` on `arguments`, as copies of its nodes. They keep their own sites.
    pub fn inline(&mut self, function: &Graph, arguments: &[Id]) -> Vec<Id> {
        let mut copies: Vec<Id> = Vec::with_capacity(function.nodes.len());
        for node in &function.nodes {
            let operands: Operands = node.operands.iter().map(|id| copies[id.index()]).collect();
            copies.push(match node.op {
                Op::Parameter(number) => arguments[number],
                _ => self.graph.at(node.site).add(node.op.clone(), &operands),
            });
        }
        function.results.iter().map(|id| copies[id.index()]).collect()
    }
}

/// The part of a graph in which a closure is being traced.
///
/// A closure adds its nodes to the graph around it, on [`Op::Placeholder`]s, and its body is cut out afterwards. So
/// captures need no bookkeeping, and a placeholder that a result still depends on has escaped from its closure.
#[derive(Clone, Debug)]
pub struct Scope {
    first: usize,
    arguments: Vec<Id>,
}

impl Scope {
    /// Opens a scope with fresh arguments of these types.
    pub fn open(builder: &mut Builder, types: impl IntoIterator<Item = ArrayType>) -> Scope {
        let first = builder.graph.nodes.len();
        let arguments = iter::zip(first.., types).map(|(number, ty)| builder.add(Op::Placeholder(number, ty), &[]));
        Scope { first, arguments: arguments.collect() }
    }

    /// What the closure is given.
    pub fn arguments(&self) -> &[Id] {
        &self.arguments
    }

    /// The function from the arguments to `results`, and the values that it captures. Its time is linear in the body.
    ///
    /// It holds the nodes made since the scope was opened. It also copies the cheap ones up to `reach` steps outside,
    /// so that the rewriter sees the whole of a formula that was begun there.
    pub fn close(&self, graph: &mut Graph, results: &[Id], reach: usize) -> (Body, Vec<Id>) {
        let mut inside: FxHashSet<Id> = self.arguments.iter().copied().collect();
        let mut frontier = results.to_vec();
        for distance in 0..=reach {
            let mut outside = Vec::new();
            while let Some(id) = frontier.pop() {
                let (copied, next) = match graph[id].op {
                    Op::Parameter(_) | Op::Placeholder(..) => (false, &mut outside),
                    _ if id.index() >= self.first || is_free(&graph[id].op) => (true, &mut frontier),
                    Op::Pointwise(_) | Op::View(_) | Op::Reduce(..) => (distance > 0, &mut outside),
                    _ => (false, &mut outside),
                };
                if !copied && distance == 0 {
                    next.push(id);
                } else if copied && inside.insert(id) {
                    next.extend(&graph[id].operands);
                }
            }
            frontier = outside;
        }

        let mut members: Vec<Id> = inside.iter().copied().collect();
        members.sort_unstable();
        let used = members.iter().flat_map(|&id| &graph[id].operands).chain(results);
        let mut captures: Vec<Id> = used.copied().filter(|id| !inside.contains(id)).collect();
        captures.sort_unstable();
        captures.dedup();

        let mut body = Graph::default();
        let parameters = self.arguments.iter().chain(&captures);
        let mut copies: FxHashMap<Id, Id> =
            parameters.map(|&id| (id, body.add_parameter(graph[id].ty.clone(), graph[id].site))).collect();
        for id in members {
            let node = &graph[id];
            let operands: Operands = node.operands.iter().map(|operand| copies[operand]).collect();
            copies.entry(id).or_insert_with(|| body.at(node.site).add(node.op.clone(), &operands));
        }
        body.results = results.iter().map(|result| copies[result]).collect();
        // What a later branch repeats of this one must be its own, or it would run whether or not it is taken.
        (self.first..graph.nodes.len()).for_each(|index| graph.forget(Id(index as u32)));
        (Body::new(body, self.arguments.len()), captures)
    }
}

/// Whether a body had better repeat an operation than capture its result, which would hide it or make it be stored.
fn is_free(op: &Op) -> bool {
    matches!(op, Op::Literal(_) | Op::Size(_) | Op::Iota(_) | Op::View(View::Broadcast { .. } | View::Permute(_)))
}
