//! Matrix Market files: each is read rightly, or refused at its line.

use std::fs;

use arraze::{Result, io, prelude::*};

use crate::support::{on_host, shared_data};

fn dense<T: Number>(contents: impl AsRef<[u8]>) -> Result<Array2<T>> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, contents)?;
    Ok(on_host(|a: Coo<Expr1<T>>| a.to_dense(), io::load_mtx::<T>(&file)?))
}

fn matrix(rest: &str) -> String {
    format!("%%MatrixMarket matrix {rest}")
}

#[test]
fn every_layout_and_symmetry_is_filled_in() -> Result<()> {
    for (text, expected) in [
        ("coordinate real general\n2 3 3\n2 3 1.5\n1 1 -2\n2 3 1", array![[-2.0, 0.0, 0.0], [0.0, 0.0, 2.5]]),
        ("coordinate real general\n1 2 0", array![[0.0, 0.0]]),
        ("coordinate integer symmetric\n2 2 2\n1 1 4\n2 1 -1", array![[4.0, -1.0], [-1.0, 0.0]]),
        ("coordinate pattern symmetric\n2 2 1\n1 2", array![[0.0, 1.0], [1.0, 0.0]]),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 +3", array![[0.0, -3.0], [3.0, 0.0]]),
        ("array real general\n2 3\n1\n2\n3\n4\n5\n6", array![[1.0, 3.0, 5.0], [2.0, 4.0, 6.0]]),
        ("array real symmetric\n2 2\n1\n2\n3", array![[1.0, 2.0], [2.0, 3.0]]),
        ("array real skew-symmetric\n3 3\n1\n-2\n3", array![[0.0, -1.0, 2.0], [1.0, 0.0, -3.0], [-2.0, 3.0, 0.0]]),
    ] {
        assert_eq!(dense::<f64>(matrix(text))?, expected, "{text:?}");
    }
    Ok(())
}

#[test]
fn marks_case_comments_and_fortran_exponents_change_nothing() -> Result<()> {
    let text =
        "\u{FEFF}\r\n%%MatrixMarket MATRIX Coordinate Real General\r\n%é\r\n\r\n 1  2 1\r\n1\t2.0\t1.5D+01\r\n%\r\n";
    assert_eq!(dense::<f32>(text)?, array![[0.0, 15.0]]);
    assert_eq!(dense::<u8>(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())?, array![[0, 15]]);
    Ok(())
}

#[test]
fn a_bad_file_is_refused_at_its_line() {
    let refusal = |text: &str| dense::<u8>(text).unwrap_err().to_string();
    assert!(refusal("1,2\n").contains("line 1: it should be like"));
    assert!(refusal("\x1F\x08\0").contains("unpack it"));
    for (text, cause) in [
        ("coordinate complex general\n1 1 0", "line 1: its values are complex"),
        ("coordinate real general", "the line with the matrix's size is missing"),
        ("coordinate real general\n2 2\n1 2", "line 2: it should give"),
        ("coordinate real general\n2147483648 1 0", "line 2: 2147483648 × 1 is too large"),
        ("coordinate real symmetric\n2 3 0", "line 2: a matrix with a symmetry is square"),
        ("coordinate real general\n2 2 2\n1 2 3", "line 2: it promises 2 entries, but 1 follow"),
        ("array real general\n2000000000 2000000000\n1", "line 2: it promises 4000000000000000000 entries"),
        ("coordinate real general\n2 2 1\n0 1 3", "line 3: `0` is not a row from 1 to 2"),
        ("coordinate real general\n2 2 1\n1 3 3", "line 3: `3` is not a column from 1 to 2"),
        ("coordinate pattern general\n2 2 1\n1 2 3", "line 3: there are 3 numbers, not 2"),
        ("coordinate real general\n2 2 1\n1 2 0,5", "line 3: `0,5` is not a number"),
        ("coordinate real general\n2 2 1\n1 2 0.5", "line 3: `0.5` does not fit in u8"),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 3", "line 3: `-3` does not fit in u8"),
        ("coordinate real symmetric\n2 2 2\n2 1 3\n1 2 3", "line 4: a matrix with a symmetry lists one triangle"),
    ] {
        let refusal = refusal(&matrix(text));
        assert!(refusal.contains(cause), "{text:?}: {refusal}");
    }
}

#[test]
fn a_saved_matrix_reads_back_exactly() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let matrix = Coo::new((3, 2), array![2, 0, 2], array![1, 0, 1], array![1.0 / 3.0, 5e-324, f64::NEG_INFINITY]);
    io::save_mtx(&file, &matrix)?;

    // A save that is refused leaves the file as it was.
    let refusal = |rows| io::save_mtx(&file, Coo::new((3, 2), rows, array![0], array![1.0])).unwrap_err().to_string();
    assert!(refusal(array![3]).contains("the entry at [3, 0] is outside its 3 × 2"));
    assert!(refusal(array![0, 1]).contains("2 rows and 1 columns for 1 values"));
    assert_eq!(io::load_mtx::<f64>(&file)?, matrix);
    Ok(())
}

#[test]
fn published_matrices_have_their_exact_products() -> Result<()> {
    let Some(folder) = shared_data("sparse") else { return Ok(()) };
    for name in ["1138_bus", "pores_1"] {
        let a = io::load_mtx::<f64>(folder.join(name).with_extension("mtx"))?;
        let (_, expected) = io::load_csv::<f64>(folder.join(name).with_extension("product.txt"))?;
        let x = Array1::from_shape_fn(a.shape.1, |j| (1 + j % 7) as f64);
        let product = on_host(|a: Coo<Expr1<f64>>, x: Expr1<f64>| a.dot(x), (a, x));
        let errors = (product - expected.column(0)).abs() / expected.column(1);
        assert!(errors.iter().all(|&error| error <= 1e-14), "{name}");
    }
    Ok(())
}
