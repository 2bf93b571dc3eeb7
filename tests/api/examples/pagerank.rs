//! PageRank against its defining equation, and the Matrix Market files that it reads.

#[path = "../../../examples/pagerank/links.rs"]
mod links;
#[path = "../../../examples/pagerank/rank.rs"]
mod rank;

use arraze::prelude::*;
use example_support::Result;

use self::links::Links;
use crate::support::{assert_close, device, shared_data};

const PATTERN: &str = "%%MatrixMarket matrix coordinate pattern general\n";

fn ranks(links: &Links, damping: f64) -> Result<Array1<f64>> {
    let arguments = ((&links.sources, &links.targets), links.pages, damping, 1e-13);
    let (ranks, iterations) = device().jit(rank::pagerank::<f64>).call(arguments)?;
    assert!(iterations.to_scalar()? < rank::MAX_ITERATIONS);
    Ok(ranks.to_ndarray()?)
}

#[test]
fn pages_without_links_pass_their_rank_to_all() -> Result {
    // The first page gets only jumps: r = r / 4 + (1 - r) / 2.
    assert_close(&ranks(&Links::parse(&format!("{PATTERN}2 2 1\n1 2"))?, 0.5)?, &array![0.4, 0.6], 1e-12, "one link");
    assert_close(&ranks(&Links::parse(&format!("{PATTERN}2 2 0"))?, 0.5)?, &array![0.5, 0.5], 1e-12, "no link");
    Ok(())
}

#[test]
fn the_ranks_of_real_matrices_are_stationary() -> Result {
    let Some(folder) = shared_data("sparse") else { return Ok(()) };
    for (name, pages, entries) in [("1138_bus.mtx", 1138, 4054), ("pores_1.mtx", 30, 180)] {
        let links = Links::parse(&std::fs::read_to_string(folder.join(name))?)?;
        assert_eq!((links.pages, links.sources.len()), (pages, entries));
        let mut matrix = Array2::<f64>::zeros((pages, pages));
        ndarray::azip!((&from in &links.sources, &to in &links.targets) matrix[[from as usize, to as usize]] += 1.0);

        // Every page of these has a link, so the equation has no other solution.
        let ranks = ranks(&links, 0.85)?;
        let next = 0.85 * (&ranks / matrix.sum_axis(Axis(1))).dot(&matrix) + 0.15 / pages as f64;
        assert_close(&ranks, &next, 1e-12, name);
    }
    Ok(())
}

#[test]
fn a_symmetric_file_links_both_ways_and_a_zero_not_at_all() -> Result {
    let text =
        "%%MatrixMarket MATRIX coordinate real symmetric\r\n% a note\r\n\r\n3 3 3\r\n1 1 2\r\n3 1 -1e0\r\n3 2 0\r\n";
    let links = Links::parse(text)?;
    assert_eq!((links.sources, links.targets), (array![0, 2, 0], array![0, 0, 2]));
    Ok(())
}

#[test]
fn a_bad_file_is_refused_at_its_line() {
    let message = |text: &str| Links::parse(text).err().unwrap().to_string();
    assert!(message("1,2\n").starts_with("line 1 should be"));
    for (rest, cause) in [
        ("2 3 1\n1 2", "line 2: a graph's matrix is square"),
        ("2 2\n1 2", "line 2 should give"),
        ("2 2 2\n1 2", "line 2 promises 2 entries, but 1 follow"),
        ("2 2 1\n0 1", "line 3: `0` is not an index from 1 to 2"),
        ("2 2 1\n1 2 3", "line 3: there are 3 numbers, not 2"),
    ] {
        let message = message(&format!("{PATTERN}{rest}"));
        assert!(message.starts_with(cause), "{message}");
    }
}
