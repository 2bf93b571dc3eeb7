//! Tables as people save them: each is read rightly, or refused at the cell that is in doubt.

use std::fs;

use arraze::{Result, io, prelude::*};

fn load<T: Number>(contents: impl AsRef<[u8]>) -> Result<(Vec<String>, Array2<T>)> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("table.csv");
    fs::write(&path, contents)?;
    io::load_csv(path)
}

#[track_caller]
fn assert_refused<T: Number>(contents: &str, cause: &str) {
    match load::<T>(contents) {
        Ok(table) => panic!("{contents:?} was read as {table:?}"),
        Err(error) => assert!(error.to_string().contains(&format!("table.csv: {cause}")), "{contents:?}: {error}"),
    }
}

fn numbers() -> Array2<f64> {
    array![[1.5, -2.0, 1234.25], [0.125, 30.0, 6.0]]
}

#[test]
fn every_dialect_gives_the_same_table() {
    let clean = "a,b,é\n1.5,-2,1234.25\n0.125,30,6\n";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let marked = format!("\u{FEFF}{clean}");
    let encoded = [
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(clean, u16::to_le_bytes),
        clean.chars().map(|latin1| latin1 as u8).collect(),
    ];
    let written = [
        clean,
        &marked,
        "a,b,é\r\n1.5,-2,1234.25\r0.125,30,6",
        "a\tb\té\n1.5\t-2\t1234.25\n0.125\t30\t6\n",
        "  a     b   é\n  1.5  -2 \t1234.25\n0.125  30   6  \n",
        "a\tb\té\n1,5\t-2\t1 234,25\n0,125\t30\t6\n",
        "a b é\n1,5 -2 1234,25\n0,125 30 6\n",
        "a;b;é\n1,5;-2;1.234,25\n0,125;30;6\n",
        "sep=;\na;b;é\n1,5;−2;1\u{A0}234,25\n1,25E-1;+30;6,0\n",
        "\"a\",\"b\",\"é\"\n\"1,5\",\"-2\",\"1234,25\"\n\"0,125\",\"30\",\"6\"\n",
        "a, b, é\n1.5, \"-2\",\"1,234.25\"\n.125, 3e1, 6.\n",
        "\"Survey, 2024\",,\nRows,2\n\na,b,é\n\n1.5,-2,1234.25\n  \n,,\n0.125,30,6\n,,\n",
        "size,,\na,b,é\nkg,-,m\n1.5,-2,1234.25\n0.125,30,6\n",
        ",a,b,é,\n,1.5,-2,1234.25,\n,0.125,30,6,\n",
        "```csv\n# made by hand\na|b|é\n1.5|-2|1234.25\n0.125|30|6\n```\n",
    ];
    for bytes in encoded.into_iter().chain(written.map(Vec::from)) {
        let text = String::from_utf8_lossy(&bytes);
        let (names, table) = load::<f64>(&bytes).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!((names.join(" "), table), ("a b é".into(), numbers()), "{text:?}");
    }
}

#[test]
fn a_title_is_no_header_and_a_header_is_optional() -> Result<()> {
    for text in [
        "1.5,-2,1234.25\n0.125,30,6\n",
        "Survey 2024\n1.5,-2,1234.25\n0.125,30,6\n",
        "Rows,2\n\n1.5,-2,1234.25\n0.125,30,6\n",
        "The survey of the year\n1.5 -2 1234.25\n0.125 30 6\n",
    ] {
        assert_eq!(load(text)?, (vec![], numbers()), "{text:?}");
    }
    assert_eq!(load("Survey 2024\nweight\n1.234\n2\n")?, (vec!["weight".into()], array![[1.234], [2.0]]));
    assert_eq!(load::<i32>("1,234\n5,678\n")?.1, array![[1, 234], [5, 678]]);
    Ok(())
}

#[test]
fn a_bad_cell_is_an_error_at_its_line_and_column() {
    for (text, cause) in [
        ("a,b\r\n\r\n1,2\r\n\r\n\r\n3,x\r\n", "line 6, column 2: `x` is not a number"),
        ("\"a\nb\",c\n1,2\n3,\n", "line 4, column 2: a number is missing"),
        ("a,b\n1,\n3,4\n", "line 2, column 2: a number is missing"),
        ("weight\n1\n\"\"\n3\n", "line 3, column 1: a number is missing"),
        ("1\t\t3\n4\t5\t6\n", "line 1, column 2: a number is missing"),
        ("a,b\n1,2\n3,1,234.5\n", "line 3, column 3: this line has 3 cells, but line 1 has 2"),
        ("a,b\n1,1,234.5\n3,5,678.5\n", "line 2, column 3: this line has 3 cells, but line 1 has 2"),
        ("a,b\n1,setosa\n2,virginica\n", "line 2, column 2: `setosa` is not a number"),
        ("1,2\n3,4\nTotal,6\n", "line 3, column 1: `Total` is not a number"),
        ("a;b\n1,5;2\n2.5;3\n", "line 3, column 1: `2.5` has another decimal mark"),
        ("a,b\n", "it holds no row of numbers"),
        ("", "it holds no row of numbers"),
        ("PK\x03\x04\0\0", "it is not text"),
    ] {
        assert_refused::<f64>(text, cause);
    }
}

#[test]
fn a_bad_first_row_is_not_taken_for_a_header() {
    for (text, cause) in [
        ("n/a,2\n3,4\n", "line 1, column 1: `n/a`"),
        ("#N/A,#DIV/0!\n3,4\n", "line 1, column 1: `#N/A`"),
        ("a,b\n1,about 2\n3,4\n", "line 2, column 2: `about 2`"),
        ("a,b\n(1),2-\n3,4\n", "line 2, column 1: `(1)`"),
        ("weight\n3kg\n4\n", "line 2, column 1: `3kg`"),
        ("weight\nabout 3\n4\n", "line 2, column 2: this line has 2 cells"),
        ("weight\nNA\n4\n", "line 2, column 1: `NA`"),
        ("1;2\n3,4\n5,6\n7,8\n", "line 2, column 2: this line has 2 cells, but line 1 has 1"),
    ] {
        assert_refused::<f64>(text, cause);
    }
}

#[test]
fn a_number_with_two_readings_is_refused_unless_another_settles_it() -> Result<()> {
    assert_refused::<f64>("a,b\n1,\"1,234\"\n", "line 2, column 2: `1,234` could be 1234 or 1.234");
    assert_refused::<f64>("a;b\n1;1.234\n", "line 2, column 2: `1.234` could be 1.234 or 1234");
    assert_refused::<f64>("weight\n1,5\n2,25\n", "line 2, column 1: under the one name `weight`");
    assert_refused::<f64>("weight\n\n1,5\n2,25\n", "line 3, column 1: under the one name `weight`");
    assert_eq!(load::<f64>("1.234;0,5\n")?.1, array![[1234.0, 0.5]]);
    assert_eq!(load::<f64>("1.234;0.5\n")?.1, array![[1.234, 0.5]]);
    Ok(())
}

#[test]
fn numbers_fit_their_type_or_are_refused() -> Result<()> {
    assert_eq!(load::<u64>("12.0,1.2e1,18446744073709551615.0\n")?.1, array![[12, 12, u64::MAX]]);
    assert_refused::<i32>("1,2.5\n", "line 1, column 2: `2.5` does not fit in i32");
    assert_refused::<i8>("-128,128\n", "line 1, column 2: `128` does not fit in i8");
    assert_refused::<u8>("255,-1\n", "line 1, column 2: `-1` does not fit in u8");
    assert_refused::<f32>("inf,1e39\n", "line 1, column 2: `1e39` does not fit in f32");
    Ok(())
}

#[test]
fn a_saved_table_reads_back_exactly() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("table.csv");
    let table = array![[1.234, -0.0, f64::NAN], [1.0 / 3.0, 5e-324, f64::NEG_INFINITY]];
    let names = ["# a; b", "c, \"d\"", "e"];
    io::save_csv(path, &names, &table)?;

    // A save that is refused leaves the file as it was.
    assert!(io::save_csv(path, &["a"], &table).unwrap_err().to_string().contains("1 names for 3 columns"));
    assert!(io::save_csv(path, &["a", "2020", "c"], &table).unwrap_err().to_string().contains("`2020`"));
    let (read_names, read) = io::load_csv::<f64>(path)?;
    assert_eq!(read_names, names);
    assert_eq!(read.mapv(f64::to_bits), table.mapv(f64::to_bits));

    io::save_csv(path, &[], array![[i64::MIN], [i64::MAX]])?;
    assert_eq!(io::load_csv(path)?, (vec![], array![[i64::MIN], [i64::MAX]]));
    Ok(())
}

#[test]
fn only_the_columns_that_are_asked_for_must_hold_numbers() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, "Towns\n\n;town;area;people;note;note\n;New York;0,5;1.234;;7.1\n;\"Ulm; Donau\";2;3;n/a\n")?;
    let table = io::load_table(&file)?;
    assert_eq!(table.names(), ["town", "area", "people", "note", "note"]);
    assert_eq!(table.text(table.column("town")?)?, ["New York", "Ulm; Donau"]);
    assert_eq!(table.numbers::<f64>(&[2, 1])?, array![[1234.0, 0.5], [3.0, 2.0]]);
    assert_eq!(table.numbers::<i32>(&[2])?, array![[1234], [3]]);
    for (error, cause) in [
        (table.numbers::<f64>(&[0]).unwrap_err(), "line 4, column 2: `New York` is not a number"),
        (table.text(5).unwrap_err(), "it has no column 5: they are `0..5`"),
        (table.column("note").unwrap_err(), "several of its columns are named `note`"),
        (table.column("Area").unwrap_err(), "it has no column `Area`: its names are [\"town\", "),
    ] {
        assert!(error.to_string().contains(cause), "{error}");
    }
    Ok(())
}

#[test]
fn no_row_is_lost_beside_a_column_of_text() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    for text in [
        "name,x\na,1\nb,NA\nc,3\n",
        "name,x\na,1\nb,unknown\nc,3\n",
        "name,x\na,\nb,\nc,3\n",
        "a,1\nb,\nc,3\n",
        "name,x,note\na,1,\nb,2,\n\nc,3,odd\n",
    ] {
        fs::write(&file, text)?;
        assert_eq!(io::load_table(&file)?.text(0)?, ["a", "b", "c"], "{text:?}");
    }
    Ok(())
}

#[test]
fn a_space_between_tabs_is_inside_its_cell() -> Result<()> {
    assert_eq!(
        load("Sensor 1\tSensor 2\n1.5\t2.5\n")?,
        (vec!["Sensor 1".into(), "Sensor 2".into()], array![[1.5, 2.5]])
    );
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, "name\tx\nSample 1\t2.5\nSample 2\t3.5\n")?;
    assert_eq!(io::load_table(&file)?.numbers::<f64>(&[1])?, array![[2.5], [3.5]]);
    Ok(())
}
