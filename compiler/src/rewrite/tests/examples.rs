//! Small formulas, and what they become.

use egg::{RecExpr, SymbolLang};

use super::parameter;
use crate::{
    graph::{DType, Graph, Id, Op, Pointwise, Reducer, Scalar, Site},
    rewrite::{pattern::pointwise_named, rewrite},
    target::Rewriting::{self, Exact, Fast, Stable},
};

const VARIABLES: [&str; 3] = ["x", "y", "z"];
const SHAPE: [usize; 1] = [6];

/// The function of vectors `x`, `y` and `z` that returns these s-expressions, which `;` separates.
fn graph(dtype: DType, formulas: &str) -> Graph {
    let mut graph = Graph::default();
    let variables = VARIABLES.map(|_| parameter(&mut graph, dtype, &SHAPE));
    let mut builder = graph.at(Site::caller());
    let results = formulas.split(';').map(|formula| {
        let mut nodes: Vec<Id> = Vec::new();
        for node in formula.trim().parse::<RecExpr<SymbolLang>>().unwrap().iter() {
            let operands: Vec<_> = node.children.iter().map(|&child| nodes[usize::from(child)]).collect();
            let name = node.op.as_str();
            nodes.push(match (VARIABLES.iter().position(|&variable| variable == name), name.parse()) {
                (Some(position), _) => variables[position],
                (_, Ok(number)) => builder.full(&SHAPE, Scalar::from_f64(dtype, number)),
                _ if name == "size" => {
                    let size = builder.add(Op::Size(Scalar::one(dtype)), &[]);
                    builder.broadcast(size, &SHAPE, &[])
                }
                _ if name == "sum" || name == "max" => {
                    let reduced =
                        builder.reduce(if name == "sum" { Reducer::Sum } else { Reducer::Max }, operands[0], &[0]);
                    builder.broadcast(reduced, &SHAPE, &[])
                }
                _ => builder.apply(pointwise_named(name, operands.len()).unwrap(), &operands),
            });
        }
        nodes[nodes.len() - 1]
    });
    let results = results.collect();
    graph.set_results(results);
    graph
}

/// The results of `graph` as s-expressions, without their views.
fn formulas(graph: &Graph) -> String {
    let mut texts: Vec<String> = Vec::new();
    for (_, node) in graph.nodes() {
        let operands = node.operands.iter().map(|id| texts[id.index()].as_str()).collect::<Vec<_>>().join(" ");
        texts.push(match &node.op {
            Op::Parameter(position) => VARIABLES[*position].into(),
            Op::Literal(value) => value.to_f64().to_string(),
            Op::Size(_) => "size".into(),
            Op::View(_) => operands,
            op => format!("({} {operands})", op.to_string().trim_end_matches("[0]")),
        });
    }
    graph.results().iter().map(|id| texts[id.index()].as_str()).collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn assert_rewrites(level: Rewriting, dtype: DType, cases: &[(&str, &str)]) {
    for (before, expected) in cases {
        assert_eq!(formulas(&rewrite(&graph(dtype, before), level).0), *expected, "from {before}");
    }
}

#[track_caller]
fn assert_unchanged(level: Rewriting, dtype: DType, cases: &[&str]) {
    assert_rewrites(level, dtype, &cases.iter().map(|&case| (case, case)).collect::<Vec<_>>());
}

fn rules(level: Rewriting, dtype: DType, formula: &str) -> Vec<&'static str> {
    let (_, rules) = rewrite(&graph(dtype, formula), level);
    rules.into_iter().map(|(name, _)| name).filter(|&name| name != "broadcast-outward").collect()
}

#[test]
fn identities_of_the_reals_that_floats_lack_stay_at_every_level() {
    let cases = [
        "(mul x 0); (mul x -0)",
        "(sub x x)",
        "(div x x)",
        "(exp (ln x))",
        "(add x 0)",
        "(sub 0 x)",
        "(neg (sub x y))",
        "(sub (add x y) y)",
        "(mul x (div y x))",
        "(mul (sqrt x) (sqrt x))",
        "(eq x x)",
        "(not (lt x y))",
        "(div x 4)",
    ];
    for level in [Exact, Stable, Fast] {
        assert_unchanged(level, DType::F32, &cases);
    }
}

#[test]
fn integer_division_is_left_alone() {
    let cases = ["(div x 4)", "(rem x 4)", "(rem x -4)", "(div (add x 4) 4)", "(div (mul x 2) 2)", "(div x x)"];
    assert_unchanged(Fast, DType::I32, &cases);
    assert_unchanged(Fast, DType::U8, &["(div x 255)", "(div (mul x x) 2)"]);
}

#[test]
fn constants_fold_as_kernels_compute() {
    assert_rewrites(Exact, DType::U8, &[("(div (mul 200 200) 2)", "32"), ("(div 9 0)", "0"), ("(shl 1 9)", "2")]);
    assert_rewrites(Exact, DType::F32, &[("(div 1 (mul 3 -0))", "-inf"), ("(sub (add 1 1e30) 1e30)", "0")]);
    assert_rewrites(Stable, DType::F32, &[("(mul x (exp 0))", "x")]);
    assert_unchanged(Exact, DType::F32, &["(mul x (exp 0))"]);
}

#[test]
fn sizes_and_barriers_hide_their_values() {
    assert_unchanged(
        Fast,
        DType::F32,
        &["(mul x size)", "(add size 1)", "(mul x (barrier 1))", "(neg (barrier (neg x)))"],
    );
}

#[test]
fn each_level_stops_where_it_says() {
    assert_unchanged(Exact, DType::F32, &["(ln (add 1 x))", "(div 1 (sqrt x))", "(powf x 2)"]);
    assert_unchanged(Stable, DType::F32, &["(div x 3)", "(mul (mul x 3) 5)", "(powf x 3)", "(div x (sqrt y))"]);
    let fast = [("(mul 5 (mul 3 x))", "(mul x 15)"), ("(div x (sum y))", "(mul x (div 1 (sum y)))")];
    assert_rewrites(Fast, DType::F32, &fast);
}

#[test]
fn an_alternative_is_taken_only_if_sharing_does_not_spoil_it() {
    assert_rewrites(Stable, DType::F32, &[("(div 1 (sqrt x))", "(rsqrt x)")]);
    assert_unchanged(Stable, DType::F32, &["(div 1 (sqrt x)); (sqrt x)"]);
    assert_rewrites(Exact, DType::I32, &[("(add (mul x y) (mul z x))", "(mul x (add y z))")]);
    assert_unchanged(Exact, DType::I32, &["(add (mul x y) (mul z x)); (mul x y); (mul z x)"]);
}

#[test]
fn mirrored_operands_are_one_node() {
    assert_rewrites(Exact, DType::F32, &[("(add x y); (add y x)", "(add x y); (add x y)")]);
    assert_unchanged(Exact, DType::F32, &["(maximum x y); (maximum y x)"]);
}

#[test]
fn only_the_rules_that_shaped_the_result_are_listed() {
    assert_eq!(rules(Stable, DType::F32, "(div 1 (sqrt x))"), ["rsqrt"]);
    assert_eq!(rules(Stable, DType::F32, "(div 1 (sqrt x)); (sqrt x)"), [""; 0]);
    assert_eq!(rules(Exact, DType::I32, "(mul (abs (sub 0 x)) 0)"), ["mul-zero"]);
    assert_eq!(
        rules(Stable, DType::F32, "(ln (div 1 (add 1 (exp x))))"),
        ["mul-one", "sigmoid", "neg-neg", "log-sigmoid"]
    );
}

#[test]
fn a_stable_form_is_found_in_any_spelling() {
    let spellings = [
        "(div 1 (add 1 (exp (neg x))))",
        "(div 1 (add (exp (mul -1 x)) 1))",
        "(div (exp x) (add (exp x) 1))",
        "(mul (div 1 (add 1 (exp x))) (exp x))",
        "(sub 1 (div 1 (add 1 (exp x))))",
        "(add (div -1 (add 1 (exp x))) 1)",
        "(div 1 (add 1 (div 1 (exp x))))",
        "(powf (add 1 (exp (neg x))) -1)",
        "(exp (neg (ln (sub (exp (neg x)) -1))))",
    ];
    assert_rewrites(Stable, DType::F32, &spellings.map(|spelling| (spelling, "(sigmoid x)")));
    let spellings = [
        "(div (sub (exp x) (exp (neg x))) (add (exp (neg x)) (exp x)))",
        "(div (sub (exp (mul 2 x)) 1) (add (exp (mul x 2)) 1))",
        "(sub (div 2 (add 1 (exp (mul -2 x)))) 1)",
        "(sub 1 (div 2 (add (exp (mul 2 x)) 1)))",
    ];
    assert_rewrites(Stable, DType::F32, &spellings.map(|spelling| (spelling, "(tanh x)")));
}

#[test]
fn stability_outranks_cost() {
    let (before, after) = (
        "(div 1 (add 1 (exp x))); (ln (sub 1 (div 1 (add 1 (exp x)))))",
        "(sigmoid (neg x)); (neg (softplus (neg x)))",
    );
    assert_rewrites(Stable, DType::F32, &[(before, after), ("(exp x); (sub (exp x) 1)", "(exp x); (exp_m1 x)")]);
}

#[test]
fn a_sum_of_exponentials_is_shifted_only_if_it_needs_it() {
    assert_rewrites(Stable, DType::F32, &[("(ln (sum (exp x)))", "(logsumexp x)")]);
    let safe = [
        "(ln (sum (exp (sub x (max x)))))",
        "(div (exp (sub x (max x))) (sum (exp (sub x (max x)))))",
        "(div (exp (tanh x)) (sum (exp (tanh x))))",
    ];
    assert_unchanged(Stable, DType::F32, &safe);
    assert_eq!(rules(Stable, DType::F32, "(ln (sum (exp (sub x (max y)))))"), ["log-sum-exp"]);
}

#[test]
fn a_stabilised_graph_is_left_as_it_is() {
    let naive = "(div (exp x) (sum (exp x))); (ln (div (exp x) (sum (exp x)))); (ln (div (sum (exp x)) size)); \
        (ln (add (exp x) (exp y))); (ln (sub 1 (exp x))); (ln (sub (exp x) 1)); (ln (div x (sub 1 x))); (ln (cosh x)); \
        (sqrt (add (mul x x) (mul y y))); (sub (sqrt (add 1 x)) 1)";
    let (once, _) = rewrite(&graph(DType::F32, naive), Stable);
    let (twice, rules) = rewrite(&once, Stable);
    assert_eq!((twice.to_string(), rules), (once.to_string(), Vec::new()));
}

#[test]
fn a_long_chain_is_rewritten_to_its_end_on_a_small_stack() {
    const LINKS: usize = 30_000;
    let rewrite_chain = || {
        let mut graph = Graph::default();
        let start = parameter(&mut graph, DType::F32, &[]);
        let mut builder = graph.at(Site::caller());
        let mut x = builder.broadcast(start, &[5], &[]);
        let one = builder.full_like(x, 1.0);
        for _ in 0..LINKS {
            x = builder.apply(Pointwise::Add, &[x, one]);
            x = builder.apply(Pointwise::Ln, &[x]);
            x = builder.apply(Pointwise::Sqrt, &[x]);
            x = builder.apply(Pointwise::Div, &[one, x]);
        }
        graph.set_results(vec![x]);
        let (after, _) = rewrite(&graph, Stable);
        let scalars =
            |op| after.nodes().filter(|(_, node)| node.op == Op::Pointwise(op) && node.ty.rank() == 0).count();
        assert_eq!(
            (scalars(Pointwise::Ln1p), scalars(Pointwise::Rsqrt), after.nodes().len()),
            (LINKS, LINKS, 2 * LINKS + 2)
        );
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(rewrite_chain).unwrap().join().unwrap();
}
