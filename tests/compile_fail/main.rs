//! Wrong element types and ranks do not compile, and rustc says what to write instead.
//!
//! A case marks each wrong line with `//~` and the words that its error must hold. After a change of wording or of
//! toolchain, `TRYBUILD=overwrite cargo test --test compile_fail` records rustc's output anew; the marks still hold.

use std::fs;

#[test]
fn mistakes_in_types_do_not_compile_and_get_advice() {
    for case in ["derivatives", "elements", "functions", "ranks"].map(|name| format!("tests/compile_fail/cases/{name}"))
    {
        trybuild::TestCases::new().compile_fail(format!("{case}.rs"));

        let [source, output] = ["rs", "stderr"].map(|kind| fs::read_to_string(format!("{case}.{kind}")).unwrap());
        let marks: Vec<_> = source.lines().filter_map(|line| Some((line, line.split_once("//~ ")?.1))).collect();
        assert!(!marks.is_empty(), "{case}.rs marks no line");
        for (line, advice) in marks {
            let is_advised = |error: &str| error.contains(line) && error.replace(line, "").contains(advice);
            assert!(output.split("\n\n").any(is_advised), "no error at this line says what its mark does:\n{line}");
        }
    }
}
