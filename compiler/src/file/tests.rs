use super::*;
use crate::graph::{
    ArrayType, Body, Builder, Combiner, DType, Id, Loop, Op, Pointwise, Region, RegionKind, Scalar, Site,
};

fn vector() -> ArrayType {
    ArrayType::new(DType::F32, &[3])
}

/// The function of one vector that `build` makes.
fn function(build: impl FnOnce(&mut Builder, Id) -> Id) -> Graph {
    let mut graph = Graph::default();
    let x = graph.add_parameter(vector(), Site::caller());
    let result = build(&mut graph.at(Site::caller()), x);
    graph.set_results(vec![result]);
    graph
}

fn in_loop(body: Graph) -> Graph {
    let kind = RegionKind::Loop(Loop { len: Some(2), ..Loop::carrying(1) });
    function(|b, x| b.region(kind, &Body::new(body, 1), &[x])[0])
}

fn refusal(graph: &Graph) -> String {
    encode_graph(graph).and_then(|bytes| decode_graph(&bytes)).unwrap_err().to_string()
}

#[test]
fn numbers_of_every_width_and_sign_come_back() -> Result<()> {
    let numbers: Vec<isize> = (0..63).flat_map(|bit| [1 << bit, (1 << bit) - 1, -1 << (bit + 1)]).collect();
    assert_eq!(decode::<Vec<isize>>("numbers", &encode("numbers", &numbers)?)?, numbers);
    assert!(Reader::new(&[0xFF; 9].into_iter().chain([2]).collect::<Vec<_>>()).number().is_err());
    Ok(())
}

#[test]
fn a_graph_comes_back_with_its_sites() -> Result<()> {
    let graph = in_loop(function(|b, x| b.cumsum(x, 0)));
    let bytes = encode_graph(&graph)?;
    let read = decode_graph(&bytes)?;
    let sites = |graph: &Graph| graph.nodes().map(|(_, node)| node.site.to_string()).collect::<Vec<_>>();
    assert_eq!((read.to_string(), sites(&read), read.verify()), (graph.to_string(), sites(&graph), Ok(())));
    assert_eq!(encode_graph(&read)?, bytes);
    Ok(())
}

#[test]
fn a_newer_version_or_operation_asks_for_an_upgrade() -> Result<()> {
    let mut bytes = encode_graph(&function(|b, x| b.apply(Pointwise::Tanh, &[x])))?;
    let mut contents = unseal(&bytes)?.to_vec();
    let name = contents.windows(4).position(|word| word == b"tanh").unwrap();
    contents[name..name + 3].copy_from_slice(b"sec");
    assert!(decode_graph(&seal(&contents)).unwrap_err().to_string().starts_with("it uses `sech`, which this release"));
    bytes[8] = 2;
    assert!(decode_graph(&bytes).unwrap_err().to_string().starts_with("its format has version 2"));
    Ok(())
}

#[test]
fn what_inference_would_let_through_is_refused() {
    let identity = || Body::new(function(|_, x| x), 1);
    let compares = function(|b, x| b.scan(&Combiner::Pointwise(Pointwise::Lt), &[x], 0)[0]);
    assert!(refusal(&compares).ends_with("joins two of its elements into one"));

    let reads_too_much = function(|b, x| {
        let kind = RegionKind::Loop(Loop { len: Some(2), ..Loop::carrying(1) });
        let token = b.add(Op::Region(Region { kind, body: identity() }), &[x]);
        b.add(Op::Output(0, ArrayType::new(DType::F32, &[1000])), &[token])
    });
    assert!(refusal(&reads_too_much).ends_with("an output is one of its region's"));

    let calls_nothing = function(|b, _| {
        let thread = b.full(&[], Scalar::new(0.0_f32));
        let types = [b.ty(thread).clone()];
        b.region(RegionKind::Again, &Body::signature(&types, &types, b.site), &[thread])[0]
    });
    assert!(refusal(&calls_nothing).ends_with("fits the function around it"));

    let unexpanded = function(|b, x| b.region(RegionKind::Call, &identity(), &[x])[0]);
    assert_eq!(refusal(&unexpanded), "a graph with `Call` is not an optimised one");
}

#[test]
fn the_deepest_nest_fits_the_stack_of_a_thread() -> Result<()> {
    let deepest = (0..128).fold(function(|_, x| x), |body, _| in_loop(body));
    assert_eq!(decode_graph(&encode_graph(&deepest)?)?.nodes().len(), 3);
    assert!(refusal(&in_loop(deepest)).contains("more than 128 deep"));
    Ok(())
}

#[test]
fn every_operation_of_version_1_keeps_its_name() {
    let names = "\
        neg abs signum not floor ceil trunc round round_ties_even sqrt rsqrt cbrt exp exp2 exp_m1 ln ln_1p log2 \
        log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc sigmoid softplus stop_gradient \
        barrier add sub mul div rem mul_or_zero with_slope_of maximum minimum powf atan2 hypot copysign and or xor \
        shl shr eq ne lt le select fma";
    for name in names.split(' ') {
        assert!(Pointwise::ALL.iter().any(|op| op.name() == name), "files hold `{name}`");
    }
}
