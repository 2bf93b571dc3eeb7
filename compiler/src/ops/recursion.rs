//! Functions that call themselves.

use super::closure::Call;
use crate::{
    graph::{ArrayType, Body, Id, Op, Region, RegionKind, Scalar, Shape, recursion::thread},
    trace::Value,
    tree::{Structure, Tree, disassemble, reassemble},
};

/// `f(x, again)`, where `again` calls this same function. Both trees hold scalars, and the result no `Vec`.
///
/// Put each call inside a [`cond`](super::cond) or a loop, since `select` computes both its sides. `f` may call `again`
/// any number of times, and may index the arrays that it captures. Under `vmap` each row recurses to its own depth, in
/// frames that the kernel takes from the device's memory. More than 1,000,000 calls deep is an error.
///
/// It has [`jvp`](super::jvp), but no `grad`. A function that holds it waits for it when it is called.
#[track_caller]
pub fn recurse<X: Tree, Y: Tree>(x: X, f: impl Fn(X, &dyn Fn(X) -> Y) -> Y) -> Y {
    let (call, x) = (Call::of("recurse"), disassemble(&x));
    let (structure, results) = call.scalar_results::<Y>();
    let start = call.record(&[thread()], |t| Ok(vec![t.builder().full(&[], Scalar::zero(thread().dtype))]));
    let arguments = [&start, &x.leaves[..]].concat();
    let types = call.scalars("argument", &arguments);

    let closure = call.trace(&types, 0, &|mut leaves| {
        let thread = leaves.remove(0);
        let again = |next: X| {
            let next = disassemble(&next);
            call.check_like("recursive call's argument", &next, &x.structure, &types[1..]);
            reassemble(&structure, call.again(&[&[thread], &next.leaves[..]].concat(), &types, &results))
        };
        let y = disassemble(&f(reassemble(&x.structure, leaves), &again));
        call.scalars("result", &y.leaves);
        y
    });
    let runs = call.record(&[], |t| Ok(vec![t.builder().full(&[], Scalar::new(true))]));
    reassemble(&structure, call.region(RegionKind::Recurse(Shape::new()), &closure, [&arguments, &runs], &results))
}

impl Call {
    /// The structure and types of a `Y` of scalars, which `again` must return before `f` has returned any.
    fn scalar_results<Y: Tree>(self) -> (Structure, Vec<ArrayType>) {
        let outline = crate::tree::outline::<Y>();

        if outline.structure != Structure::default() {
            let hint = "return an array `[Expr0<T>; N]`, a tuple or a struct";
            self.inspect::<()>(|t| {
                Err(t.mistake("`recurse` cannot return a `Vec`", "called here", &[]).with_hint(hint))
            });
        }
        (outline.structure, outline.leaves.into_vec())
    }

    /// The types of `values`, which are each a `role` of the function and must be scalars.
    fn scalars(self, role: &str, values: &[Value]) -> Vec<ArrayType> {
        self.inspect(|t| match values.iter().map(|&value| t.input(value)).find(|input| input.rank() > 0) {
            Some(array) => Err(t
                .mistake(format!("each {role} of `recurse` must be a scalar"), format!("one is {array}"), &[&array])
                .with_hint("capture the array and pass a position in it, or `vmap` the recursion")),
            None => Ok(()),
        });
        self.types(values)
    }

    fn again(self, arguments: &[Value], types: &[ArrayType], results: &[ArrayType]) -> Vec<Value> {
        self.record(results, |t| {
            let operands: Vec<Id> = arguments.iter().map(|&value| t.input(value).id).collect();
            let body = Body::signature(types, results, t.builder().site);
            let token = t.add(Op::Region(Region { kind: RegionKind::Again, body }), &operands)?;
            results.iter().enumerate().map(|(number, ty)| t.add(Op::Output(number, ty.clone()), &[token])).collect()
        })
    }
}
