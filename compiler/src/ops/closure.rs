//! Traces a user's closure into the body of a region, and records the region.

use crate::{
    graph::{ArrayType, Body, Graph, Id, Op, Region, RegionKind, Scope, Site},
    trace::{Mistake, Tracer, Value, check_depth, inspect, scoped, stand_in},
    tree::{Flat, Structure, Tree, disassemble, reassemble},
};

/// One call of an operation that takes a closure.
#[derive(Clone, Copy)]
pub(super) struct Call {
    operation: &'static str,
    site: Site,
}

/// A traced closure.
pub(super) struct Closure {
    pub body: Body,
    pub captures: Vec<Value>,
    /// The types of the leaves that it returned, and the structure of their tree.
    pub results: Vec<ArrayType>,
    pub structure: Structure,
}

impl Closure {
    /// A tree like the one that it returned.
    pub fn tree<Y: Tree>(&self, values: Vec<Value>) -> Y {
        reassemble(&self.structure, values)
    }
}

/// `f` as a function of the leaves of its argument, which has this structure.
pub(super) fn on_leaves<X: Tree, Y: Tree>(
    structure: &Structure,
    f: impl Fn(X) -> Y,
) -> impl Fn(Vec<Value>) -> Flat<Value> {
    move |leaves| disassemble(&f(reassemble(structure, leaves)))
}

impl Call {
    #[track_caller]
    pub fn of(operation: &'static str) -> Call {
        Call { operation, site: Site::caller() }
    }

    pub fn site(self) -> Site {
        self.site
    }

    pub fn inspect<R>(self, f: impl FnOnce(&mut Tracer) -> Result<R, Mistake>) -> Option<R> {
        inspect(self.operation, self.site, f)
    }

    /// The arrays of these types that `build` adds. After a mistake they are stand-ins.
    pub fn record(
        self,
        types: &[ArrayType],
        build: impl FnOnce(&mut Tracer) -> Result<Vec<Id>, Mistake>,
    ) -> Vec<Value> {
        let values = self.inspect(|t| Ok(build(t)?.into_iter().map(|id| t.value(id)).collect()));
        values.unwrap_or_else(|| types.iter().map(|ty| stand_in(ty, self.site)).collect())
    }

    pub fn types(self, values: &[Value]) -> Vec<ArrayType> {
        let type_of = |t: &mut Tracer, value| {
            let input = t.input(value);
            Ok(ArrayType::new(input.dtype(), &input.shape))
        };
        values.iter().map(|&value| self.inspect(|t| type_of(t, value)).unwrap_or_else(|| value.ty())).collect()
    }

    /// Traces `f` on fresh arguments of these types. For `reach`, see [`Scope::close`].
    pub fn trace(self, types: &[ArrayType], reach: usize, f: &dyn Fn(Vec<Value>) -> Flat<Value>) -> Closure {
        check_depth(self.site);
        let (structure, results, closed) = scoped(|| {
            let scope = self.inspect(|t| Ok(Scope::open(&mut t.builder(), types.iter().cloned())));
            let arguments = self.record(types, |_| Ok(scope.iter().flat_map(Scope::arguments).copied().collect()));
            let Flat { leaves, structure } = f(arguments);
            let closed = scope.and_then(|scope| {
                self.inspect(|t| {
                    let results: Vec<Id> = leaves.iter().map(|&leaf| t.input(leaf).id).collect();
                    Ok(scope.close(t.builder().graph, &results, reach))
                })
            });
            (structure, self.types(&leaves), closed)
        });
        let (body, captures) = closed.unwrap_or_else(|| (Body::new(Graph::default(), 0), Vec::new()));
        Closure { body, captures: self.record(&[], |_| Ok(captures)), results, structure }
    }

    /// The `outputs` of a region, whose operands are `arguments`, what `closure` captures, and `more`.
    pub fn region(
        self,
        kind: RegionKind,
        closure: &Closure,
        [arguments, more]: [&[Value]; 2],
        outputs: &[ArrayType],
    ) -> Vec<Value> {
        self.record(outputs, |t| {
            let operands = arguments.iter().chain(&closure.captures).chain(more);
            let operands: Vec<Id> = operands.map(|&value| t.input(value).id).collect();
            let token = t.add(Op::Region(Region { kind, body: closure.body.clone() }), &operands)?;
            outputs.iter().enumerate().map(|(number, ty)| t.add(Op::Output(number, ty.clone()), &[token])).collect()
        })
    }

    /// Checks that `tree`, which is a `role` such as a tangent, has the structure and the types of what it belongs to.
    pub fn check_like(self, role: &str, tree: &Flat<Value>, structure: &Structure, types: &[ArrayType]) {
        self.inspect(|t| {
            let message = format!("a {role} in `{}` is not shaped like the value that it belongs to", t.operation());
            if tree.structure != *structure {
                return Err(t.mistake(message, "their `Vec`s differ in length", &[]));
            }
            for (&leaf, ty) in tree.leaves.iter().zip(types) {
                let leaf = t.input(leaf);
                if leaf.shape != ty.shape {
                    return Err(t.mistake(message, format!("the value is {ty}, and its {role} {leaf}"), &[&leaf]));
                }
            }
            Ok(())
        });
    }
}
