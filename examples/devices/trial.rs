//! The forces between all pairs of bodies. Nothing here knows whether its device is a group.

use std::time::{Duration, Instant};

use arraze::{Result, prelude::*};

/// Devices add in different orders, and round their square roots differently.
pub const TOLERANCE: f32 = 1e-4;
const REPEATS: usize = 5;

fn accelerations(position: Expr2<f32>, mass: Expr1<f32>) -> Expr2<f32> {
    let offset = position.insert_axis(Axis(0)) - position.insert_axis(Axis(1));
    let inverse = 1.0 / ((offset * offset).sum_axis(Axis(2)) + 0.01).sqrt();
    (offset * (mass * inverse * inverse * inverse).insert_axis(Axis(2))).sum_axis(Axis(1))
}

pub struct Bodies {
    position: Array2<f32>,
    mass: Array1<f32>,
}

pub struct Trial {
    pub accelerations: Array2<f32>,
    /// The best of a few calls, with the bodies already on the device.
    pub time: Duration,
    pub exchanged_bytes: u64,
}

impl Bodies {
    pub fn scattered(count: usize) -> Bodies {
        let mut rng = fastrand::Rng::with_seed(1);
        let position = Array2::from_shape_simple_fn((count, 3), || rng.f32());
        Bodies { position, mass: Array1::from_shape_simple_fn(count, || rng.f32()) }
    }

    pub fn time_on(&self, device: &Device) -> Result<Trial> {
        let (function, bodies) =
            (device.jit(accelerations), (device.upload(&self.position)?, device.upload(&self.mass)?));
        let (accelerations, mut time) = (function.call(&bodies)?.to_ndarray()?, Duration::MAX);
        for _ in 0..REPEATS {
            device.reset_stats();
            let start = Instant::now();
            function.call(&bodies)?.wait()?;
            time = time.min(start.elapsed());
        }
        Ok(Trial { accelerations, time, exchanged_bytes: device.stats().exchanged_bytes })
    }
}

impl Trial {
    /// The greatest difference, as a fraction of the other's greatest acceleration. A NaN makes it infinite.
    pub fn difference_from(&self, other: &Trial) -> f32 {
        let greatest =
            |x: &Array2<f32>| x.fold(0.0_f32, |most, x| if x.is_nan() { f32::INFINITY } else { most.max(x.abs()) });
        greatest(&(&self.accelerations - &other.accelerations)) / greatest(&other.accelerations).max(f32::MIN_POSITIVE)
    }
}
