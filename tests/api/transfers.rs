//! Uploads and downloads overlap kernels without disturbing them, at any size, however they are waited for.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
};

use arraze::{Result, prelude::*};

use crate::support::{device, fresh_device};

fn add(x: Expr1<i32>, k: Expr0<i32>) -> Expr1<i32> {
    x + k
}

/// The least of executors. It polls again only when it is woken.
fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut future) = (Waker::from(Arc::new(Unpark(thread::current()))), std::pin::pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

#[test]
fn a_download_is_a_future() -> Result<()> {
    for device in [Device::host(), device()] {
        let step = device.jit(add);
        let (x, y) = (step.call((Array1::zeros(1 << 20), 1))?, step.call((Array1::zeros(1 << 20), 2))?);
        let mut both = download((x, y, 3));
        // A task may move to another executor between polls.
        let first_poll = Pin::new(&mut both).poll(&mut Context::from_waker(Waker::noop()));
        let (x, y, three) = if let Poll::Ready(arrays) = first_poll { arrays } else { block_on(&mut both) }?;
        assert_eq!((x.sum(), y.sum(), three), (1 << 20, 2 << 20, arr0(3)));
        assert!(block_on(both).unwrap_err().to_string().contains("already"));
    }
    Ok(())
}

#[test]
fn arrays_and_downloads_may_be_dropped_with_work_in_flight() -> Result<()> {
    let device = fresh_device();
    let step = device.jit(add);
    for k in 0..100 {
        // Each of these leaves its memory to the next, from one queue to another.
        drop(device.upload(Array1::from_elem(1 << 18, -1))?);
        let x = step.call((device.upload(Array1::from_elem(1 << 18, k))?, 1))?;
        drop(download(step.call((&x, -7))?));
        drop(step.call((&x, -9))?);
        let y = device.upload(Array1::from_elem(1 << 18, 2 * k))?;
        if k % 10 == 9 {
            let (x, y) = download((x, y)).wait()?;
            assert!(x == Array1::from_elem(1 << 18, k + 1) && y == Array1::from_elem(1 << 18, 2 * k), "round {k}");
        }
    }
    device.set_memory_budget(0)?;
    assert_eq!((device.stats().live_bytes, device.stats().spilled_bytes), (0, 0), "all was let go");
    Ok(())
}

#[test]
fn large_arrays_of_odd_sizes_make_the_round_trip() -> Result<()> {
    let device = device();
    let pattern: Vec<u8> = (0..1_000_003_u32).map(|i| (i.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let all = Array1::from(pattern.repeat(71));
    for len in [(4 << 20) - 1, 4 << 20, (9 << 20) + 3, 70_000_001] {
        let x = all.slice(s![1..=len]);
        let (lent, given) = (device.upload(x)?, device.upload(x.to_owned())?);
        let copy = download(given);
        assert!(lent.to_ndarray()?.as_slice() == x.as_slice(), "{len} bytes");
        assert!(copy.wait()?.as_slice() == x.as_slice(), "{len} bytes");
    }
    Ok(())
}
