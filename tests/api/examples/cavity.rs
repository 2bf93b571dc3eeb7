//! Lid-driven flow against the table of Ghia, Ghia and Shin (1982).

#[path = "../../../examples/cavity/flow.rs"]
#[allow(dead_code, reason = "only the example draws the stream function")]
mod flow;

use example_support::{Result, Table};

use crate::support::{device, shared_data};

#[test]
fn the_centre_lines_match_the_published_table() -> Result {
    let Some(path) = shared_data("cavity/re100.txt") else { return Ok(()) };
    let table = Table::load(&path)?.values;
    assert_eq!(table.dim(), (17, 4));
    let [u, v] = flow::solve(&device(), 33, 100.0, 5000, &mut |_| ())?.velocity;
    for row in table.rows() {
        let found = [flow::value_at(&u, 0.5, row[0]), flow::value_at(&v, row[2], 0.5)];
        assert!((found[0] - row[1]).abs() <= 0.015 && (found[1] - row[3]).abs() <= 0.015, "{found:?} for {row}");
    }

    let unfinished = flow::solve(&device(), 33, 100.0, 200, &mut |_| ());
    assert!(unfinished.err().unwrap().to_string().contains("not steady after 200 steps"));
    Ok(())
}
