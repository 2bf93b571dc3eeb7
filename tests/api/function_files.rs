//! Functions as files: saved here and run elsewhere, saved by the first release, and damaged.

use std::{env, fs, path::Path};

use arraze::{ErrorKind, Result, Signature, io, prelude::*};

use crate::support::{assert_close, assert_identical, device, in_child_process};

type Everything = fn(Expr2<f32>, Expr1<i32>) -> (Vec<Expr1<f32>>, Expr1<i32>);

/// Every kind of node that a file can hold, but a user's kernel. `function-1.arraze` is this function.
fn everything(x: Expr2<f32>, at: Expr1<i32>) -> (Vec<Expr1<f32>>, Expr1<i32>) {
    let v = x.dot(constant(&array![1.0, -1.0, 0.5])) + arange(2).cast::<f32>();
    let fibonacci = |n: Expr0<i32>| recurse(n, |n, again| cond(n.lt(2), || n, || again(n - 1) + again(n - 2)));
    let halved = while_loop(v, |v| v.abs().max().gt(1.0), |v| v * 0.5);
    let (scale, offset) = (v, halved).scan(Axis(0), (1.0, 0.0), |(a, b), (c, d)| (a * c, b * c + d));
    let padded = x.t().pad([[1, 0], [0, 0]], Boundary::Reflect).slice(s![..;-2, ..]).flatten();
    let floats = vec![
        grad(v, |v| v.exp().sum().ln() + v.cumprod(Axis(0)).sum()),
        concatenate(Axis(0), [scale, offset, padded]),
        iterate(3_usize, v, |v| v.sin() + 1.0),
        Expr1::zeros(2).scatter_add(at % 2, v.at(at % 2)).sort(Axis(0)),
        x.pad([[0, 0], [1, 0]], Boundary::Constant(7.0)).mean_axis(Axis(0)),
        x.softmax(Axis(1)).max_axis(Axis(1)),
    ];
    (floats, vmap(at, fibonacci).filter(at.gt(2)))
}

fn arguments() -> (Array2<f32>, Array1<i32>) {
    (array![[1.0, 2.0, 3.0], [8.0, 5.0, -1.0]], array![10, 1, 4])
}

fn assert_computes_everything(loaded: &Jit<Everything>) -> Result<()> {
    let (floats, numbers) = download(loaded.call(arguments())?).wait()?;
    let (expected, _) = download(Device::host().jit(everything).call(arguments())?).wait()?;
    assert_eq!((floats.len(), numbers), (expected.len(), array![55, 3]));
    floats.iter().zip(&expected).for_each(|(actual, expected)| assert_close(actual, expected, 1e-5, "loaded"));
    Ok(())
}

fn refusal<S: Signature>(path: &Path) -> String {
    let error = io::load_function::<S>(path, &Device::host()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    error.to_string().strip_prefix(&format!("cannot read {}: ", path.display())).expect("it names the file").into()
}

#[test]
fn another_process_runs_a_function_that_was_saved_with_no_device() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("everything.arraze");
    if env::var_os("SAVED").is_none() {
        io::save_function(&path, &Device::offline(Target::gpu()).jit(everything), arguments())?;
    }
    let variables = [("SAVED", path.to_str().unwrap()), ("ARRAZE_DEVICE", &crate::support::device_name())];
    let run = || assert_computes_everything(&io::load_function(env::var("SAVED").unwrap(), &device())?);
    in_child_process(&variables, run).expect_success();
    Ok(())
}

#[test]
fn a_file_of_version_1_still_runs() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("sample.arraze");
    fs::write(&path, include_bytes!("../samples/function-1.arraze"))?;
    assert_computes_everything(&io::load_function(path, &Device::host())?)
}

type Rare = fn(Expr1<f32>) -> Vec<Expr1<f32>>;

/// What [`everything`] lacks. `function-1-rare.arraze` is this function, at the level `Exact`.
fn rare(x: Expr1<f32>) -> Vec<Expr1<f32>> {
    let source =
        "kernel void twice(global const float *x, global float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }";
    // SAFETY: the launch has one work-item for each element of both arrays.
    let twice = unsafe { Kernel::new("twice", source) };
    let (rows, narrow) = (x.insert_axis(Axis(0)), x.cast::<u8>().cast::<i8>().cast::<u16>().cast::<i16>());
    vec![
        twice.launch(x.len(), x, zeros_like(x)),
        x.scan_with(Scan::along(Axis(0)).segmented(arange(3).eq(2)), 0.0, |a, b| a + b),
        x.pad([[1, 0]], Boundary::Wrap).pad([[0, 1]], Boundary::Edge),
        concatenate(Axis(0), [rows.product_axis(Axis(1)), rows.min_axis(Axis(1))]),
        concatenate(Axis(0), [rows.argmax_axis(Axis(1)), rows.argmin_axis(Axis(1))]).cast(),
        narrow.cast::<u32>().cast::<u64>().cast::<i64>().cast::<f64>().cast(),
        (rows * 200.0).logsumexp_axis(Axis(1)),
    ]
}

#[test]
fn rare_nodes_of_version_1_still_run() -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/function-1-rare.arraze");
    // SAFETY: the sample is our own.
    let results =
        download(unsafe { io::load_function_with_kernels::<Rare>(path, &device()) }?.call(&array![2.0, 3.0, 1.0])?)
            .wait()?;
    let expected: [&[f32]; 7] = [
        &[4.0, 6.0, 2.0],
        &[2.0, 5.0, 1.0],
        &[1.0, 2.0, 3.0, 1.0, 1.0],
        &[6.0, 1.0],
        &[1.0, 2.0],
        &[2.0, 3.0, 1.0],
        &[600.0],
    ];
    assert_eq!(results, expected.map(arr1));
    assert_eq!(download(device().jit(rare).call(&array![2.0, 3.0, 1.0])?).wait()?, results);
    Ok(())
}

#[test]
fn a_loaded_function_keeps_its_level_its_bits_and_its_faults() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("f.arraze");
    let (x, line) = (&array![1e-10_f32, 0.3, 100.0], line!() + 2);
    for level in [Rewriting::Exact, Rewriting::Stable, Rewriting::Fast] {
        let f = |x: Expr1<f32>, i: Expr0<i32>| (1.0 + x).ln() / 3.0 + grad(x, |x| (1.0 + x.exp()).ln().at(i));
        let f = Device::host().jit(f).with_rewriting(level);
        io::save_function(path, &f, (x, 0))?;
        type Saved = fn(Expr1<f32>, Expr0<i32>) -> Expr1<f32>;
        let loaded: Jit<Saved> = io::load_function(path, &Device::host())?;
        assert_identical(&loaded.call((x, 1))?.to_ndarray()?, &f.call((x, 1))?.to_ndarray()?, format!("{level:?}"));

        // The loader's file of that name may be another, so the place is given but not quoted.
        let fault = loaded.call((x, 3))?.wait().unwrap_err();
        assert_eq!(fault.kind(), ErrorKind::Fault);
        let text = fault.to_string();
        assert!(text.contains(&format!("{}:{line}:", file!())) && !text.contains("grad("), "{text}");
    }
    Ok(())
}

#[test]
fn another_signature_or_other_arguments_are_errors() -> Result<()> {
    tree! { #[derive(Clone)] struct Line { slope: Expr0<f32>, xs: Vec<Expr1<f32>> } }
    tree! { #[derive(Clone)] struct Renamed { rise: Expr0<f32>, xs: Vec<Expr1<f32>> } }
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("f.arraze");
    let line = |len| Line { slope: 2.0, xs: vec![Array1::<f32>::ones(len)] };
    let f = Device::host().jit(|line: Line, n: usize| line.xs[0] * line.slope + n as f32);
    io::save_function(path, &f, (line(3), 1 << 40))?;

    assert_eq!(
        refusal::<fn(Line, usize) -> Expr2<f32>>(path),
        "its result is f32[3], where the signature has result: Expr2<f32>"
    );
    assert!(refusal::<fn(Renamed, usize) -> Expr1<f32>>(path).starts_with("its argument 1.slope is f32[], where"));
    assert!(
        refusal::<fn(Line, Vec<Expr0<u8>>) -> Expr1<f32>>(path).starts_with("it lacks the signature's argument 2.0")
    );
    assert!(refusal::<fn(Line) -> Expr1<f32>>(path).contains("not those of the signature"));

    let loaded: Jit<fn(Line, usize) -> ExprD<f32>> = io::load_function(path, &Device::host())?;
    let mistake = |len, n| loaded.call((line(len), n)).unwrap_err().to_string();
    assert!(mistake(4, 1 << 40).contains("argument 1.xs.0 is f32[4], but was f32[3]"));
    assert!(mistake(3, 7).contains("are [1, 7], but were [1, 1099511627776]"));
    assert_eq!(loaded.call((line(3), 1 << 40))?.to_ndarray()?.shape(), [3]);
    Ok(())
}

#[test]
fn what_needs_the_rust_code_is_not_saved() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, host) = (&folder.path().join("f.arraze"), Device::host());
    let set = host.jit(|x: Expr0<f32>, _: Static<&str>| x);
    assert!(io::save_function(path, &set, (1.0, Static("a"))).unwrap_err().to_string().contains("takes a `Static`"));
    let unbounded = host.jit(|n: Expr0<i32>| arange(n));
    assert!(io::save_function(path, &unbounded, 3).unwrap_err().to_string().contains("has no bound"));
    assert!(!path.exists());
    Ok(())
}

#[test]
fn a_users_kernel_is_loaded_only_on_trust() -> Result<()> {
    type Doubling = fn(Expr1<f32>) -> Expr1<f32>;
    let folder = tempfile::tempdir()?;
    let (path, x) = (&folder.path().join("f.arraze"), &array![1.0, 2.0]);
    let source = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2.0f; }";
    // SAFETY: the grid has one work-item for each element.
    let kernel = unsafe { Kernel::new("twice", source) };
    let f = device().jit(move |x: Expr1<f32>| iterate(2_usize, x, |x| kernel.launch(x.raw_dim(), (), x)));
    io::save_function(path, &f, x)?;
    assert!(refusal::<Doubling>(path).starts_with("it holds the OpenCL C kernel `twice`"));
    // SAFETY: this test has just written the file.
    let loaded = unsafe { io::load_function_with_kernels::<Doubling>(path, &device()) }?;
    assert_eq!(loaded.call(x)?.to_ndarray()?, array![4.0, 8.0]);
    Ok(())
}

#[test]
fn every_truncation_and_every_changed_byte_is_an_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("f.arraze");
    io::save_function(path, &Device::host().jit(|x: Expr0<f32>| x.exp()), 1.0)?;
    let sound = fs::read(path)?;
    for at in 0..sound.len() {
        let mut changed = sound.clone();
        changed[at] ^= 0x10;
        for (bytes, is_changed) in [(&sound[..at], false), (&changed, true)] {
            fs::write(path, bytes)?;
            let expected = match at {
                0..8 => "it is not a function",
                8..12 if is_changed => "its format has version",
                _ => "it is damaged",
            };
            let message = refusal::<fn(Expr0<f32>) -> Expr0<f32>>(path);
            assert!(message.starts_with(expected), "at {at}: {message}");
        }
    }
    Ok(())
}
