//! The parsers that `tests/fuzz` could not reach quickly from outside, and inputs that they accept.

use std::{fs, path::PathBuf};

use arraze_compiler::{error::Report, graph::HostArray};

pub use crate::budget::parse_size;
use crate::{
    ErrorKind, Rewriting,
    cluster::hadoop::job::{Answer, Job, Order, Output},
    io::shards::Mosaic,
    store::Store,
};

const KEY: &str = "key";

fn array() -> HostArray {
    HostArray::new(ndarray::array![[1_i16, 2], [3, 4]].into_dyn())
}

fn store() -> (Store, PathBuf) {
    let store = Store::from_environment().unwrap().expect("the cache is on");
    let path = store.path(KEY);
    (store, path)
}

pub fn cache_entry() -> Vec<u8> {
    let (store, path) = store();
    store.put(KEY, b"value");
    fs::read(path).unwrap()
}

pub fn reads_cache_entry(bytes: &[u8]) -> bool {
    let (store, path) = store();
    fs::write(path, bytes).unwrap();
    store.get(KEY).is_some()
}

pub fn job() -> Vec<u8> {
    let orders = vec![Order { graph: None, inputs: vec![Mosaic::in_memory(array())], filtered: 0 }];
    let (device, folder, prefix) = (Some("cpu".into()), "results".into(), "a".into());
    Job { device, level: Rewriting::Stable, folder, prefix, least_filed_bytes: 100, orders }.encode().unwrap()
}

/// It is not carried out, since it may name any file.
pub fn reads_job(bytes: &[u8]) -> bool {
    Job::decode(bytes).is_ok()
}

pub fn answers() -> [Vec<u8>; 2] {
    let refusal = Report::new(ErrorKind::Fault, "a fault").with_note("a note");
    [Ok(vec![Output::Sent(array())]), Err(refusal.into())]
        .map(|outcome: crate::Result<_>| arraze_compiler::file::encode("answer", &outcome).unwrap())
}

/// Reads `file` from the lines that would carry it, and `lines` as they are.
pub fn reads_answer(file: &[u8], lines: &[u8]) -> bool {
    let _ = Answer::from_lines(&format!("answer\t{}", String::from_utf8_lossy(lines)), 2);
    let digits: String = file.iter().map(|byte| format!("{byte:02x}")).collect();
    let shown = |answers: Vec<Answer>| answers[0].0.as_ref().err().map(ToString::to_string);
    Answer::from_lines(&format!("answer\t0\t{digits}"), 1).map(shown).is_ok()
}
