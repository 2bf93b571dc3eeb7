//! Lloyd's algorithm for k-means, in arraze and in ndarray, and the start that both are given.

use arraze::prelude::*;
use example_support::Precise;

/// One iteration: the moved centres, each point's label, how many labels changed, and the sum of squared distances.
type Step<T> = (Expr2<T>, Expr1<i32>, Expr0<i32>, Expr0<T>);
pub type CompiledStep<T> = Jit<fn(Expr2<T>, Expr2<T>, Expr1<i32>) -> Step<T>>;

pub fn step<T: Float>(points: Expr2<T>, centres: Expr2<T>, old_labels: Expr1<i32>) -> Step<T> {
    // Written as an array of points × centres × dimensions, which the compiler never stores.
    let offset = points.insert_axis(Axis(1)) - centres.insert_axis(Axis(0));
    let distance = (offset * offset).sum_axis(Axis(2));
    let labels = distance.argmin_axis(Axis(1));

    let member = arange(centres.nrows()).insert_axis(Axis(1)).eq(labels);
    let sizes = member.count_axis(Axis(1)).insert_axis(Axis(1));
    let means = member.cast::<T>().dot(points) / sizes.cast::<T>();
    // An empty cluster keeps its centre.
    let moved = sizes.gt(0).select(means, centres);
    (moved, labels, labels.ne(old_labels).count(), distance.min_axis(Axis(1)).sum())
}

pub struct Clustering {
    pub labels: Array1<i32>,
    /// The sum of the squared distances from the points to their centres.
    pub inertia: f64,
    pub iterations: usize,
    pub converged: bool,
}

/// Iterates until no label changes, at least once and at most `limit` times. Only that count leaves the device.
pub fn cluster<T: Precise>(
    device: &Device,
    step: &CompiledStep<T>,
    points: &Array2<T>,
    start: &Array2<T>,
    limit: usize,
) -> arraze::Result<Clustering> {
    let mut labels = device.upload(&Array1::from_elem(points.nrows(), -1))?;
    let mut centres = device.upload(start)?;
    let points = device.upload(points)?;
    let mut iterations = 0;
    loop {
        let (changes, inertia);
        (centres, labels, changes, inertia) = step.call((&points, centres, labels))?;
        iterations += 1;
        let converged = changes.to_scalar()? == 0;
        if converged || iterations >= limit {
            let (labels, inertia) = (labels.to_ndarray()?, inertia.to_scalar()?.into());
            return Ok(Clustering { labels, inertia, iterations, converged });
        }
    }
}

/// The same iterations as one would write them for speed in ndarray: one pass, on one thread, with no temporaries.
pub fn cluster_in_ndarray<T: Precise + NdFloat>(points: &Array2<T>, start: &Array2<T>, limit: usize) -> Clustering {
    let mut centres = start.clone();
    let mut labels = Array1::from_elem(points.nrows(), -1);
    let mut distances = vec![T::lit(0.0); centres.nrows()];
    let mut iterations = 0;
    loop {
        // With a dimension to a row, the innermost loop runs over the centres, and vectorises.
        let by_dimension = centres.t().as_standard_layout().into_owned();
        let mut sums = Array2::<f64>::zeros(centres.raw_dim());
        let mut sizes = vec![0_usize; centres.nrows()];
        let (mut converged, mut inertia) = (true, 0.0);
        for (point, label) in points.rows().into_iter().zip(&mut labels) {
            distances.fill(T::lit(0.0));
            for (&x, coordinates) in point.iter().zip(by_dimension.rows()) {
                ndarray::azip!((distance in &mut distances, &c in coordinates) *distance += (x - c) * (x - c));
            }
            let nearest = (1..distances.len()).fold(0, |best, j| if distances[j] < distances[best] { j } else { best });
            converged &= *label == nearest as i32;
            *label = nearest as i32;
            inertia += distances[nearest].into();
            sizes[nearest] += 1;
            sums.row_mut(nearest).zip_mut_with(&point, |sum, &x| *sum += x.into());
        }
        for (j, &size) in sizes.iter().enumerate().filter(|(_, size)| **size > 0) {
            centres.row_mut(j).zip_mut_with(&sums.row(j), |centre, sum| *centre = T::lit(sum / size as f64));
        }
        iterations += 1;
        if converged || iterations >= limit {
            return Clustering { labels, inertia, iterations, converged };
        }
    }
}

/// k-means++ from a fixed seed: each centre is a point, drawn by its squared distance from the centres before it.
pub fn start(points: &Array2<f64>, clusters: usize) -> Array2<f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut chosen = vec![rng.u64(..points.nrows() as u64) as usize];
    let mut distances = Array1::from_elem(points.nrows(), f64::INFINITY);
    while chosen.len() < clusters {
        let latest = points.row(chosen[chosen.len() - 1]);
        for (distance, point) in distances.iter_mut().zip(points.rows()) {
            *distance = distance.min(point.iter().zip(latest).map(|(x, c)| (x - c) * (x - c)).sum());
        }
        let mut remaining = rng.f64() * distances.sum();
        let drawn = distances.iter().position(|distance| {
            remaining -= distance;
            remaining < 0.0
        });
        // Once every distinct point is a centre, the others are copies, whose clusters stay empty.
        chosen.push(drawn.unwrap_or(0));
    }
    points.select(Axis(0), &chosen)
}
