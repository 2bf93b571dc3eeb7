//! The user's own OpenCL C inside a function.

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{device, fresh_device, schedules};

const SOURCE: &str = "
kernel void square(global const float *x, global float *y) {
    y[get_global_id(0)] = x[get_global_id(0)] * x[get_global_id(0)];
}
kernel void reverse_tiles(global const int *x, global const int *bias, global int *y, global uchar *is_first) {
    local int tile[4];
    size_t at = get_global_id(0) * get_global_size(1) + get_global_id(1), lane = get_local_id(1);
    tile[lane] = x[at];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[at] += tile[3 - lane] + *bias;
    is_first[at] = lane == 0;
}";

fn kernel(name: &str, source: &str) -> Kernel {
    // SAFETY: every launch that is not refused has one work-item for each element of each array but `bias`.
    unsafe { Kernel::new(name, source) }
}

fn square(x: Expr1<f32>) -> Expr1<f32> {
    kernel("square", SOURCE).launch(x.len(), x, zeros_like(x))
}

#[test]
fn inputs_of_any_layout_arrive_row_major_and_outputs_start_as_given() -> Result<()> {
    let x = Array2::from_shape_fn((200, 101), |(i, j)| (1000 * j + i) as i32);
    let expected = Array2::from_shape_fn((101, 200), |(i, j)| x[[j, i]] + x[[j ^ 3, i]] + 7);
    for backend in schedules() {
        let tiles = kernel("reverse_tiles", SOURCE).with_work_group([1, 4]);
        let f = backend.jit(move |x: Expr2<i32>, bias: Expr0<i32>| {
            let (y, is_first) = tiles.launch(x.dim(), (x, bias), (x, x.lt(0)));
            (y, is_first.cast::<i32>().sum(), x + 0)
        });
        let (y, firsts, untouched) = download(f.call((x.t(), 7))?).wait()?;
        assert!(y == expected && untouched == x.t(), "{backend}");
        assert_eq!(firsts, arr0(101 * 50));
    }
    Ok(())
}

#[test]
fn it_is_built_once_for_all_lengths_and_runs_in_loops_and_maps() -> Result<()> {
    let device = fresh_device();
    let f = device.jit(square);
    assert_eq!(f.call(array![1.0, 2.0])?.to_ndarray()?, array![1.0, 4.0]);
    let builds = device.stats().builds;
    for len in [0, 3, 1000] {
        assert_eq!(f.call(Array1::from_elem(len, 3.0))?.to_ndarray()?, Array1::from_elem(len, 9.0));
    }
    assert_eq!(device.stats().builds, builds);
    assert!(f.explain(array![1.0])?.kernels().iter().any(|kernel| kernel.source() == SOURCE));

    let nested = device.jit(|x: Expr2<f32>| vmap(x, |row| iterate(2, row, square)));
    assert_eq!(nested.call(array![[1.0, 2.0], [3.0, 4.0]])?.to_ndarray()?, array![[1.0, 16.0], [81.0, 256.0]]);
    Ok(())
}

#[test]
fn its_gradient_is_the_users_rule_or_an_error() -> Result<()> {
    let with_rule = |x| custom_vjp(x, square, |x, _, dy| 2.0 * x * dy);
    let slope = device().jit(move |x: Expr1<f32>| grad(x, |x| with_rule(with_rule(x)).sum()));
    assert_eq!(slope.call(array![1.0, 2.0])?.to_ndarray()?, array![4.0, 32.0]);

    let error = device().jit(|x: Expr1<f32>| grad(x, |x| square(x).sum())).call(array![1.0]).unwrap_err().to_string();
    assert!(error.contains("custom_vjp") && error.contains(".launch(x.len(), x, zeros_like(x))"), "{error}");
    Ok(())
}

#[test]
fn mistakes_name_their_cause() {
    let misspelt = SOURCE.replace("+ *bias", "+ *bais");
    let cases = [
        (kernel("square", &misspelt), ErrorKind::Device, "y[at] += tile[3 - lane] + *bais;"),
        (kernel("cube", SOURCE), ErrorKind::Device, "`cube`"),
        (kernel("square", ""), ErrorKind::Device, "`square`"),
        (kernel("squ\0are", SOURCE), ErrorKind::Trace, "NUL"),
        (kernel("reverse_tiles", SOURCE), ErrorKind::Trace, "4 parameters, and is given 2 arrays"),
        (kernel("k", "kernel void k(global int *x, global float *y) {}"), ErrorKind::Trace, "`x` is `int*`"),
        (kernel("k", "kernel void k(float x, global float *y) {}"), ErrorKind::Trace, "`x` is `float`"),
        (kernel("square", SOURCE).with_work_group([3]), ErrorKind::Trace, "[3] do not divide the grid [65536]"),
        (kernel("square", SOURCE).with_work_group([0]), ErrorKind::Trace, "do not divide"),
        (kernel("square", SOURCE).with_work_group([1 << 16]), ErrorKind::Device, "cannot launch"),
    ];
    for (kernel, kind, cause) in cases {
        let f = device().jit(move |x: Expr1<f32>| kernel.launch(x.len(), x, x));
        let error = f.call(Array1::zeros(1 << 16)).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(cause), "no `{cause}` in:\n{error}");
    }
    let error = Device::host().jit(square).call(array![1.0]).unwrap_err();
    assert!(error.kind() == ErrorKind::Device && error.to_string().contains("OpenCL C"), "{error}");
}
