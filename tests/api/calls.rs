//! What a call does and counts, alone and among threads.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Barrier, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use arraze::{Download, Error, Explanation, Result, prelude::*};

use crate::support::{backends, device, fresh_device, schedules_on};

tree! {
    #[derive(Clone, Debug, PartialEq)]
    struct Sample { mask: Expr1<bool>, parts: Vec<Expr2<u16>>, weight: Expr0<f64> }
}

#[test]
fn handles_may_cross_threads() {
    fn crosses<T: Send + Sync>() {}
    crosses::<(Device, DeviceArray<f32, Ix1>, Download<Array1<f32>>, Explanation, Error)>();
    crosses::<Jit<fn(Expr1<f32>) -> Expr0<f32>>>();
}

#[test]
fn a_tree_goes_up_through_a_function_and_down() -> Result<()> {
    let sample: OnHost<Sample> =
        Sample { mask: array![true, false], parts: vec![array![[1, 2]], Array2::zeros((0, 3))], weight: arr0(0.5) };
    for backend in backends() {
        let there: OnDevice<Sample> = backend.device.upload(&sample)?;
        let (first, second) = backend.jit(|sample: Sample| (sample.clone(), sample)).call(&there)?;
        assert_eq!(download((there, first, second)).wait()?, (sample.clone(), sample.clone(), sample.clone()));
    }
    Ok(())
}

#[test]
fn a_download_is_ready_once_the_device_is_idle() -> Result<()> {
    let device = fresh_device();
    let x = device.upload(Array1::from_elem(1 << 20, 7_u8))?;
    let (abandoned, copy) = (download(&x), download(x));
    drop(abandoned);
    device.wait()?;
    assert!(copy.is_ready());
    assert!(copy.wait()? == Array1::from_elem(1 << 20, 7));
    Ok(())
}

#[test]
fn stats_count_bytes_launches_and_builds() -> Result<()> {
    for backend in schedules_on(fresh_device()) {
        let device = &backend.device;
        device.reset_stats();
        let offsets = Array1::range(0.0, 1024.0, 1.0);
        let f = backend.jit(move |x: Expr1<f32>, y: Expr1<f32>| x * y + constant(&offsets));
        let (x, y) = (device.upload(Array1::ones(1024))?, Array1::ones(1024));
        assert_eq!(f.explain((&x, &y))?.peak_bytes(), 4 * 4096);
        let stats = device.stats();
        assert_eq!((stats.uploaded_bytes, stats.builds, stats.launches), (4096, 0, 0), "`explain` does nothing");

        for _ in 0..3 {
            assert_eq!(f.call((&x, &y))?.to_ndarray()?[1023], 1024.0);
        }
        let stats = device.stats();
        assert_eq!(stats.uploaded_bytes, (1 + 1 + 3) * 4096, "`x` and the constant once, and `y` each time");
        assert_eq!((stats.downloaded_bytes, stats.builds, stats.launches), (3 * 4096, 1, 3));
        assert!(stats.live_bytes >= 2 * 4096 && stats.peak_bytes >= stats.live_bytes, "{stats:?}");

        device.reset_stats();
        let reset = device.stats();
        assert_eq!((reset.uploaded_bytes, reset.downloaded_bytes, reset.builds, reset.launches), (0, 0, 0, 0));
        assert_eq!((reset.live_bytes, reset.peak_bytes), (stats.live_bytes, stats.live_bytes));
    }
    Ok(())
}

#[test]
fn a_function_is_traced_once_for_each_shape_and_static_value_that_it_remembers() -> Result<()> {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = traces.clone();
    let f = Device::host().jit(move |x: Expr1<i32>, n: usize, Static(sign): Static<i32>| {
        counter.fetch_add(1, Relaxed);
        x * sign + n as i32
    });
    for (len, n, sign, total) in [(1, 5, 1, 1), (1, 5, 1, 1), (2, 5, 1, 2), (1, 6, 1, 3), (1, 5, -1, 4), (2, 5, 1, 4)] {
        assert_eq!(f.clone().call((Array1::ones(len), n, Static(sign)))?.to_ndarray()?[0], sign + n as i32);
        assert_eq!(traces.load(Relaxed), total);
    }
    for n in (100..400).chain([399, 100]) {
        f.call((array![1], n, Static(1)))?;
    }
    assert_eq!(traces.load(Relaxed), 4 + 300 + 1, "the oldest was forgotten");
    Ok(())
}

#[test]
fn a_function_may_panic_or_call_itself_while_it_is_traced() -> Result<()> {
    type Countdown = Jit<fn(usize) -> Expr0<i32>>;
    for device in [Device::host(), device()] {
        let itself = Arc::new(OnceLock::<Countdown>::new());
        let weak = Arc::downgrade(&itself);
        let countdown = itself.get_or_init(|| {
            device.jit(move |n: usize| {
                assert_ne!(n, 13, "the user's own panic");
                let below = |n| weak.upgrade().unwrap().get().unwrap().call(n).unwrap().to_scalar().unwrap();
                scalar(n.checked_sub(1).map_or(100, below)) + 1
            })
        });
        assert!(catch_unwind(AssertUnwindSafe(|| countdown.call(13))).is_err());
        assert_eq!(countdown.call(3)?.to_scalar()?, 104);
    }
    Ok(())
}

#[test]
fn eight_threads_share_one_function_from_its_first_call() {
    for backend in schedules_on(fresh_device()) {
        let (sum, start) = (backend.jit(|x: Expr1<i32>| x.sum()), Barrier::new(8));
        backend.device.reset_stats();
        thread::scope(|scope| {
            for t in 1..=8 {
                let (sum, start) = (&sum, &start);
                scope.spawn(move || {
                    let x = Array1::from_elem(1000 + t as usize, t);
                    start.wait();
                    for _ in 0..500 {
                        assert_eq!(sum.call(&x).unwrap().to_scalar().unwrap(), t * (1000 + t));
                    }
                });
            }
        });
        assert!(backend.device.stats().builds <= 2, "racing threads share their builds");
    }
}

#[test]
fn a_buffer_is_not_reused_while_a_download_reads_it() {
    let step = device().jit(|x: Expr1<i32>| x + 1);
    let chain = |start: i32| -> Result<()> {
        let mut x = step.call(Array1::from_elem(50_000, start))?;
        let mut copies = Vec::new();
        for _ in 0..200 {
            copies.push(download(&x));
            x = step.call(x)?;
        }
        for (copy, expected) in copies.into_iter().zip(start + 1..) {
            assert!(copy.wait()? == Array1::from_elem(50_000, expected));
        }
        Ok(())
    };
    thread::scope(|scope| {
        for start in [0, 1000, 2000] {
            scope.spawn(move || chain(start).unwrap());
        }
    });
}
