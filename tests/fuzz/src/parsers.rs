//! Each parser, with inputs that it accepts. A new one is a row of `PARSERS`.

use std::{fs, str};

use arraze::{Result, fuzzing, io, prelude::*};
use arraze_compiler::{
    file::{Function, seal, unseal},
    pipeline::{Optimised, compile},
    plan::Passing,
};

pub struct Parser {
    pub name: &'static str,
    pub samples: fn() -> Vec<Vec<u8>>,
    pub accepts: fn(&[u8]) -> bool,
}

macro_rules! stored {
    ($name:literal) => {
        include_bytes!(concat!("../../samples/", $name))
    };
}

macro_rules! parsers {
    ($($name:literal: $samples:expr, $accepts:expr;)*) => {
        pub const PARSERS: &[Parser] =
            &[$(Parser { name: $name, samples: || Vec::from_iter($samples.map(Vec::from)), accepts: $accepts }),*];
    };
}

parsers! {
    "device": ["host", "host, host", "host=1,host=2.5"], |bytes| text(bytes, device);
    "size": ["4096", "1.5 GB", "256MiB"], |bytes| text(bytes, |text| fuzzing::parse_size(text).is_some());
    "einsum": ["ij,jk->ik", "...j,...j->...", "ij,ji->"], |bytes| text(bytes, subscripts);
    "npy": [written(|path| io::save_npy(path, array![[1_i16, 2], [3, 4]]))],
        |bytes| io::load_npy::<i16, IxDyn>(file(bytes)).is_ok();
    "npz": [stored!("numpy.npz")], |bytes| io::load_npz(file(bytes)).is_ok();
    "safetensors": [stored!("python.safetensors")], |bytes| io::load_safetensors(file(bytes)).is_ok();
    "table": ["Title\n\nday;\"price\"\n;kg\n1;1.234,50\n2;NaN\n", "# a\r\n1 2e3\r\n-3 inf\r\n", "a,b\n1,2\n"], table;
    "mtx": [
        "%%MatrixMarket matrix coordinate real symmetric\n% a\n2 2 2\n1 1 4\n2 1 -1\n",
        "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 3\n",
    ], |bytes| io::load_mtx::<f32>(file(bytes)).is_ok() | io::load_mtx::<i8>(FILE).is_ok();
    "manifest": [stored!("shards-1/manifest-1.txt")], manifest;
    "cache": [fuzzing::cache_entry()], fuzzing::reads_cache_entry;
    // These have a checksum, which the fuzzer could not guess. So its input is what the checksum covers.
    "function": functions().map(unsealed), |contents| function(&seal(contents));
    "job": [unsealed(fuzzing::job())], |contents| fuzzing::reads_job(&seal(contents));
    "answer": fuzzing::answers().map(unsealed), |contents| fuzzing::reads_answer(&seal(contents), contents);
}

const FILE: &str = "input";

fn file(bytes: &[u8]) -> &'static str {
    write(FILE, bytes);
    FILE
}

/// Some file systems wait for the disk when a file is overwritten.
fn write(path: &str, bytes: &[u8]) {
    let _ = fs::remove_file(path);
    fs::write(path, bytes).unwrap();
}

fn written(save: impl FnOnce(&str) -> Result<()>) -> Vec<u8> {
    save(FILE).unwrap();
    fs::read(FILE).unwrap()
}

fn unsealed(bytes: Vec<u8>) -> Vec<u8> {
    unseal(&bytes).unwrap().to_vec()
}

fn text(bytes: &[u8], accepts: fn(&str) -> bool) -> bool {
    str::from_utf8(bytes).is_ok_and(accepts)
}

/// The names of clusters are left out, since to open one is to contact it.
fn device(name: &str) -> bool {
    !name.contains("mpi") && !name.contains("hadoop") && Device::open(name).is_ok()
}

fn subscripts(text: &str) -> bool {
    let (text, x) = (text.to_owned(), Array2::<i32>::ones((2, 2)));
    Device::host().jit(move |x: Expr2<i32>| einsum::<i32, IxDyn>(&text, (x, x))).call(x).is_ok()
}

fn table(bytes: &[u8]) -> bool {
    if let Ok(table) = io::load_table(file(bytes)) {
        let _ = (table.text(0), table.numbers::<u8>(&[1, 0]));
    }
    io::load_csv::<f64>(FILE).is_ok()
}

fn manifest(bytes: &[u8]) -> bool {
    if fs::create_dir("shards").is_ok() {
        write("shards/first.npy", stored!("shards-1/first.npy"));
        write("shards/second.npy", stored!("shards-1/second.npy"));
    }
    write("shards/manifest-1.txt", bytes);
    io::open_shards::<i16, IxDyn>(&Device::host(), "shards").is_ok()
}

/// Files that hold every kind of node.
fn functions() -> [Vec<u8>; 6] {
    let functions: [fn(Expr1<f32>) -> Expr1<f32>; 6] = [
        |x| (x.insert_axis(Axis(1)) * x).t().dot(x).exp().pad([[1, 2]], Boundary::Reflect).slice(s![..;-2]),
        |x| x.at(x.argsort(Axis(0))).scatter_add(arange(3) % 2, x) + constant(&array![1.0, 2.0, 3.0]),
        |x| x.filter(x.gt(0.0)).cumsum(Axis(0)),
        |x| grad(x, |x| x.cumprod(Axis(0)).max()),
        |x| iterate(3, x, |x| cond(x.sum().gt(0.0), || x.sin(), || x.roll(Axis(0), 1))),
        |x| x.mapv(|x| recurse(x, |x: Expr0<f32>, again| cond(x.lt(1.0), || x, || x * again(x - 1.0)))),
    ];
    functions.map(|f| written(|path| io::save_function(path, &Device::host().jit(f), Array1::zeros(3))))
}

/// What is read must also compile, since the passes trust it.
fn function(bytes: &[u8]) -> bool {
    let Ok(Function { graph, level, .. }) = Function::decode(bytes) else { return false };
    let (passing, optimised) =
        (vec![Passing::Dense; graph.parameters().len()], Optimised { graph, level, rules: vec![] });
    let target = if bytes.len() % 2 == 0 { Target::cpu() } else { Target::gpu() };
    compile(&optimised, &passing, &target.into()).is_ok()
}
