//! PageRank against its defining equation.

#[path = "../../../examples/pagerank/links.rs"]
mod links;
#[path = "../../../examples/pagerank/rank.rs"]
mod rank;

use std::fs;

use arraze::prelude::*;
use example_support::Result;

use self::links::Links;
use crate::support::{assert_close, device, shared_data};

fn ranks(links: &Links, damping: f64) -> Result<Array1<f64>> {
    let arguments = ((&links.sources, &links.targets), links.pages, damping, 1e-13);
    let (ranks, iterations) = device().jit(rank::pagerank::<f64>).call(arguments)?;
    assert!(iterations.to_scalar()? < rank::MAX_ITERATIONS);
    Ok(ranks.to_ndarray()?)
}

#[test]
fn pages_without_links_pass_their_rank_to_all() -> Result {
    // The first page gets only jumps: r = r / 4 + (1 - r) / 2.
    assert_close(&ranks(&Links::new(2, vec![(0, 1)]), 0.5)?, &array![0.4, 0.6], 1e-12, "one link");
    assert_close(&ranks(&Links::new(2, vec![]), 0.5)?, &array![0.5, 0.5], 1e-12, "no link");
    Ok(())
}

#[test]
fn the_ranks_of_real_matrices_are_stationary() -> Result {
    let Some(folder) = shared_data("sparse") else { return Ok(()) };
    for (name, pages, entries) in [("1138_bus.mtx", 1138, 4054), ("pores_1.mtx", 30, 180)] {
        let links = Links::load(&folder.join(name))?;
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
fn a_file_holds_a_square_matrix_whose_zeros_are_no_links() -> Result {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, "%%MatrixMarket matrix coordinate real general\n3 3 2\n3 1 -1\n3 2 0\n")?;
    let links = Links::load(file.path())?;
    assert_eq!((links.sources, links.targets), (array![2], array![0]));
    fs::write(&file, "%%MatrixMarket matrix coordinate pattern general\n2 3 0\n")?;
    assert!(Links::load(file.path()).is_err_and(|error| error.to_string().contains("is 2 × 3")));
    Ok(())
}
