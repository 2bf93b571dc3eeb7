//! The Sun and the four giant planets under Newton's gravity, in astronomical units and years, with G = 1.

use std::f64::consts::PI;

use arraze::prelude::*;
use example_support::Precise;

/// Position, velocity a day, and mass in Suns, as in the n-body task of the Computer Language Benchmarks Game.
#[rustfmt::skip]
#[allow(clippy::excessive_precision, reason = "the constants as published")]
const BODIES: [[f64; 7]; 5] = [
    // The Sun
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0],
    // Jupiter
    [4.84143144246472090e+00, -1.16032004402742839e+00, -1.03622044471123109e-01,
     1.66007664274403694e-03, 7.69901118419740425e-03, -6.90460016972063023e-05, 9.54791938424326609e-04],
    // Saturn
    [8.34336671824457987e+00, 4.12479856412430479e+00, -4.03523417114321381e-01,
     -2.76742510726862411e-03, 4.99852801234917238e-03, 2.30417297573763929e-05, 2.85885980666130812e-04],
    // Uranus
    [1.28943695621391310e+01, -1.51111514016986312e+01, -2.23307578892655734e-01,
     2.96460137564761618e-03, 2.37847173959480950e-03, -2.96589568540237556e-05, 4.36624404335156298e-05],
    // Neptune
    [1.53796971148509165e+01, -2.59193146099879641e+01, 1.79258772950371181e-01,
     2.68067772490389322e-03, 1.62824170038242295e-03, -9.51592254519715870e-05, 5.15138902046611451e-05],
];
const DAYS_A_YEAR: f64 = 365.24;

/// Positions and velocities, with a row for each body.
type Motion<T> = (Expr2<T>, Expr2<T>);

/// The vector from each body to each other, and the inverse of its length, which is 0 from a body to itself.
fn separations<T: Float>(position: Expr2<T>) -> (Expr3<T>, Expr2<T>) {
    let offset = position.insert_axis(Axis(0)) - position.insert_axis(Axis(1));
    let body = arange(position.nrows());
    let inverse = (offset * offset).sum_axis(Axis(2)).sqrt().recip();
    (offset, body.insert_axis(Axis(1)).ne(body).select(inverse, T::lit(0.0)))
}

/// One step of the symplectic Euler method.
fn advance<T: Float>((position, velocity): Motion<T>, mass: Expr1<T>, years: Expr0<T>) -> Motion<T> {
    let (offset, inverse) = separations(position);
    let acceleration = (offset * (mass * inverse.powi(3)).insert_axis(Axis(2))).sum_axis(Axis(1));
    let velocity = velocity + years * acceleration;
    (position + years * velocity, velocity)
}

fn energy<T: Float>((position, velocity): Motion<T>, mass: Expr1<T>) -> Expr0<T> {
    let (_, inverse) = separations(position);
    // Both terms are halved: the first by its formula, the second because it counts each pair twice.
    (mass.dot((velocity * velocity).sum_axis(Axis(1))) - mass.dot(inverse.dot(mass))) * T::lit(0.5)
}

/// The total energy before and after so many steps of so many years each.
pub fn energies<T: Precise>(device: &Device, steps: usize, years: f64) -> arraze::Result<[f64; 2]> {
    let bodies = arr2(&BODIES);
    let mass = 4.0 * PI * PI * &bodies.column(6);
    let mut velocity = DAYS_A_YEAR * &bodies.slice(s![.., 3..6]);
    // The Sun recoils, so that the system's momentum is zero.
    let recoil = -mass.dot(&velocity) / mass[0];
    velocity.row_mut(0).assign(&recoil);

    let (advance, energy) = (device.jit(advance::<T>), device.jit(energy::<T>));
    let mass = device.upload(&mass.mapv(T::lit))?;
    let mut motion = (device.upload(&bodies.slice(s![.., ..3]).mapv(T::lit))?, device.upload(&velocity.mapv(T::lit))?);
    let before = energy.call((&motion, &mass))?;
    for _ in 0..steps {
        motion = advance.call((motion, &mass, T::lit(years)))?;
    }
    let after = energy.call((&motion, &mass))?;
    Ok([before.to_scalar()?.into(), after.to_scalar()?.into()])
}
