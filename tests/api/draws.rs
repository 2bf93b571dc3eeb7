//! Random numbers: the published answers, the same bits everywhere, and the right distributions.

use std::fs;

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{assert_close, backends, on_host, schedules, shared_data};

/// Philox4x32-10, as its paper states it.
fn philox(mut c: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (p, q) = (0xD251_1F53 * u64::from(c[0]), 0xCD9E_8D57 * u64::from(c[2]));
        c = [(q >> 32) as u32 ^ c[1] ^ key[0], q as u32, (p >> 32) as u32 ^ c[3] ^ key[1], p as u32];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    c
}

fn words(key: [u32; 2], stream: [u32; 2], len: usize) -> Array1<u32> {
    (0..).flat_map(|block| philox([block, 0, stream[0], stream[1]], key)).take(len).collect()
}

const SEED: u64 = 0x0123_4567_89AB_CDEF;
const KEY: [u32; 2] = [0x89AB_CDEF, 0x0123_4567];

#[test]
fn the_reference_gives_the_known_answers() {
    let Some(path) = shared_data("random123/kat.txt") else { return };
    let text = fs::read_to_string(path).unwrap();
    let lines: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("philox4x32 10 ")).collect();
    assert_eq!(lines.len(), 3);
    for line in lines {
        let w: Vec<_> = line.split_whitespace().map(|word| u32::from_str_radix(word, 16).unwrap()).collect();
        assert_eq!(philox([w[0], w[1], w[2], w[3]], [w[4], w[5]]), w[6..]);
    }
}

#[test]
fn every_device_gives_the_references_bits() -> Result<()> {
    for backend in backends() {
        let draw = backend.jit(|seed: Expr0<u64>, index: Expr0<i64>| {
            let key = Key::new(seed);
            (key.bits((7, 11)), key.fold_in(index).bits(5), key.split::<2>()[1].bits(5))
        });
        let (plain, folded, split) = draw.call((SEED, 3 << 32 | 5))?;
        assert_eq!(plain.to_ndarray()?.flatten(), words(KEY, [0, 0], 77), "{backend}");
        for (derived, counter) in [(folded, [5, 3, 0, 1 << 30]), (split, [1, 0, 0, 1 << 31])] {
            let [a, b, c, d] = philox(counter, KEY);
            assert_eq!(derived.to_ndarray()?, words([a, b], [c, d], 5), "{backend}");
        }
    }
    Ok(())
}

#[test]
fn every_device_draws_the_same_numbers() -> Result<()> {
    let draws = |seed: Expr0<u64>| {
        let key = Key::new(seed);
        (key.uniform::<f32, _>(1001), key.integers(10, 1001), key.normal::<f32, _>(1001), key.normal::<f64, _>(1001))
    };
    let expected = on_host(draws, SEED);
    for backend in backends() {
        let (uniform, integers, narrow, wide) = backend.jit(draws).call(SEED)?;
        assert_eq!((&uniform.to_ndarray()?, &integers.to_ndarray()?), (&expected.0, &expected.1), "{backend}");
        assert_close(&narrow.to_ndarray()?, &expected.2, 2e-6, &backend);
        assert_close(&wide.to_ndarray()?, &expected.3, 1e-14, &backend);
    }
    Ok(())
}

#[test]
fn the_counter_has_64_bits() -> Result<()> {
    let far = |seed: Expr0<u64>| Key::new(seed).bits(1 << 36).slice(s![(1_usize << 35) + 8..(1 << 35) + 12]);
    // Only kernels can leave the other draws uncomputed.
    for backend in schedules() {
        assert_eq!(backend.jit(far).call(SEED)?.to_ndarray()?, arr1(&philox([2, 2, 0, 0], KEY)), "{backend}");
    }
    Ok(())
}

#[test]
fn a_longer_draw_begins_with_a_shorter_one() {
    let normal = |len: usize| Key::new(1).normal::<f32, _>(len);
    let long = on_host(normal, 9);
    for len in 0..9 {
        assert_eq!(on_host(normal, len), long.slice(s![..len]));
    }
    assert_eq!(on_host(|| Key::new(1).normal::<f32, _>(()), ()), arr0(long[0]));
}

/// The Kolmogorov-Smirnov distance of a sample from the uniform distribution, times the root of its size.
fn distance_from_uniform(sample: Array1<f64>) -> f64 {
    let (mut sample, len) = (sample.to_vec(), sample.len() as f64);
    sample.sort_by(f64::total_cmp);
    let gaps = sample.iter().enumerate().map(|(rank, x)| (x - (rank as f64 + 0.5) / len).abs());
    gaps.fold(0.0, f64::max) * len.sqrt()
}

#[test]
fn draws_have_their_distributions() {
    const LEN: usize = 20_000;
    let samples = |seed: Expr0<u64>| {
        let [a, b, c, d] = Key::new(seed).split();
        let quantile = |z: Expr1<f64>| 0.5 + 0.5 * (z * 0.5_f64.sqrt()).erf();
        let normal = c.normal::<f32, _>((LEN, 2)).cast::<f64>();
        // The sum of a pair is normal only if the two are independent.
        let sums = normal.sum_axis(Axis(1)) * 0.5_f64.sqrt();
        [
            a.uniform::<f32, _>(LEN).cast(),
            b.uniform(LEN),
            quantile(normal.flatten()),
            quantile(sums),
            quantile(d.normal(LEN)),
        ]
    };
    for (number, sample) in on_host(samples, SEED).into_iter().enumerate() {
        assert!(sample.iter().all(|x| (0.0..1.0).contains(x)), "sample {number}");
        // One true sample in a thousand is further.
        assert!(distance_from_uniform(sample) < 1.95, "sample {number}");
    }

    let chances = |p: Expr1<f32>| {
        let [a, b] = Key::new(SEED).split();
        (a.integers(5, LEN).bincount(5), b.bernoulli(p, (LEN, 3)).count_axis(Axis(0)))
    };
    let (bins, heads) = on_host(chances, array![0.0, 0.3, 1.0]);
    assert_close(&bins, &Array::from_elem(5, LEN as f64 / 5.0), 0.06, "integers");
    assert_close(&heads, &array![0.0, 0.3 * LEN as f64, LEN as f64], 0.04, "bernoulli");
}

#[test]
fn each_row_of_a_map_has_its_own_stream() {
    let rows = on_host(|| vmap(arange(3), |row| Key::new(7).fold_in(row).bits(2)), ());
    for (index, row) in rows.outer_iter().enumerate() {
        assert_eq!(row, on_host(|index: usize| Key::new(7).fold_in(index).bits(2), index));
    }
    assert_ne!(rows.row(0), rows.row(1));
}

#[test]
fn integers_need_a_range_that_fits() -> Result<()> {
    assert!(on_host(|| Key::new(1).integers(1 << 31, 100), ()).iter().all(|&x| x >= 0));
    for end in [0, (1 << 31) + 1] {
        let known = Device::host().jit(|end: usize| Key::new(1).integers(end, 3)).call(end).unwrap_err();
        assert!(known.to_string().starts_with("error: `integers` needs an end from 1 to 2^31"), "{known}");
        let computed = Device::host().jit(|end: Expr0<i64>| Key::new(1).integers(end, 3)).call(end as i64)?;
        assert_eq!(computed.wait().unwrap_err().kind(), ErrorKind::Fault);
    }
    Ok(())
}

#[test]
fn a_reduction_of_draws_runs_the_generator_once_a_block_and_stores_none() -> Result<()> {
    let reduce = |seed: Expr0<u64>, len: usize| {
        let z = Key::new(seed).normal::<f32, _>(len) * seed.cast::<f32>();
        stack(Axis(0), [z.exp().sum(), (z * z).sum(), z.max(), z.min(), (1.0 + 0.001 * z).product()])
    };
    for len in [5000, 5001, 5002, 5003, 6] {
        let expected = on_host(reduce, (1, len));
        for backend in schedules() {
            assert_close(
                &backend.jit(reduce).call((1, len))?.to_ndarray()?,
                &expected,
                2e-5,
                format!("{backend}, {len}"),
            );
        }
    }
    for target in [Target::cpu(), Target::gpu()] {
        let mean = Device::offline(target).jit(|seed: Expr0<u64>| Key::new(seed).uniform::<f32, _>(1 << 24).mean());
        let explanation = mean.explain(1)?;
        assert!(explanation.peak_bytes() < 1 << 16, "{explanation}");
        assert!(!explanation.kernels()[0].source().contains(" % "), "an element chooses its column:\n{explanation}");
    }
    Ok(())
}
