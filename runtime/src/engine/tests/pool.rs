//! Which blocks are kept and reused.

use std::sync::Arc;

use crate::{
    engine::{
        buffer::Buffer,
        pool::{IDLE_SHARE, Pool, Purpose, size_class},
    },
    opencl::Adapter,
    stats::Counters,
};

const KIB: usize = 1 << 10;

fn pool_of(memory_bytes: usize) -> (Arc<Pool>, impl Fn() -> usize) {
    let (adapter, counters) = (Adapter::private(false), Arc::<Counters>::default());
    adapter.memory_bytes = memory_bytes;
    (Pool::new(adapter, counters.clone(), memory_bytes), move || counters.read().live_bytes as usize)
}

#[test]
fn a_class_wastes_at_most_an_eighth() {
    for bytes in (256..1 << 20).step_by(97) {
        assert!((bytes..=bytes + bytes / 8).contains(&size_class(bytes)), "{bytes}");
    }
    assert_eq!([1, 1024, 1025, usize::MAX].map(size_class), [256, 1024, 1152, usize::MAX]);
}

#[test]
fn idle_bytes_are_bounded_and_the_stalest_go_first() {
    let (pool, live) = pool_of(IDLE_SHARE * 10 * KIB);
    for size in [4, 2, 3, 5, 11] {
        pool.take(&Buffer::new(size * KIB), Purpose::Work).unwrap().unwrap();
    }
    assert_eq!(live(), (2 + 3 + 5) * KIB);
    assert_eq!(pool.committed_bytes(), 25 * KIB, "the driver may still have the others");
}

#[test]
fn an_upload_passes_over_a_block_that_a_kernel_still_reads() {
    let (pool, live) = pool_of(1 << 20);
    let take = |passed| pool.take(&Buffer::new(KIB), Purpose::Upload { passed }).unwrap().unwrap();
    take(0).note_work(1);
    take(0).note_work(2);
    assert_eq!(live(), 2 * KIB);
    assert_eq!((take(0).used_at(), live()), (1, 2 * KIB), "two ahead are enough, and the first is free sooner");
}
