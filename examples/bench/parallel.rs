//! The workloads as a user of ndarray and rayon writes them: safe code that allocates its results.

use ndarray::{Zip, linalg::general_mat_mul, prelude::*};
use rayon::prelude::*;

/// The elements that are worth a task of their own.
const GRAIN: usize = 1 << 14;

fn flat<T, D: Dimension>(array: &Array<T, D>) -> &[T] {
    array.as_slice().expect("the inputs are row-major")
}

fn row<T>(matrix: &Array2<T>, i: usize) -> &[T] {
    matrix.row(i).to_slice().expect("the inputs are row-major")
}

/// Blocks of `height` rows with the number of the first, to be filled in parallel.
fn blocks<T: Send>(
    matrix: &mut Array2<T>,
    height: usize,
) -> impl ParallelIterator<Item = (usize, ArrayViewMut2<'_, T>)> {
    let blocks: Vec<_> = (0..).step_by(height).zip(matrix.axis_chunks_iter_mut(Axis(0), height)).collect();
    blocks.into_par_iter()
}

/// A matrix whose rows are filled in parallel.
fn by_rows<T: Clone + Default + Send>(shape: (usize, usize), fill: impl Fn(usize, &mut [T]) + Sync) -> Array2<T> {
    let mut elements = vec![T::default(); shape.0 * shape.1];
    elements.par_chunks_mut(shape.1).enumerate().for_each(|(i, row)| fill(i, row));
    Array2::from_shape_vec(shape, elements).expect("the length follows from the shape")
}

/// The sum of what `add(sum, i)` adds to an array of `shape`, over `0..count`.
fn total<D: Dimension>(count: usize, shape: D, add: impl Fn(&mut Array<f32, D>, usize) + Sync) -> Array<f32, D> {
    let zeros = || Array::zeros(shape.clone());
    let add = |mut sum, i| {
        add(&mut sum, i);
        sum
    };
    (0..count).into_par_iter().fold_chunks(1024, zeros, add).reduce(zeros, |a, b| a + b)
}

pub fn axpby(a: &Array1<f32>, b: &Array1<f32>) -> Array1<f32> {
    (flat(a), flat(b)).into_par_iter().map(|(a, b)| 2.0 * a + 3.0 * b).collect::<Vec<_>>().into()
}

pub fn black_scholes(spot: &Array1<f32>, strike: &Array1<f32>, years: &Array1<f32>) -> (Array1<f32>, Array1<f32>) {
    let (rate, vol) = (0.02, 0.30);
    let cdf = |d: f32| {
        let k = 1.0 / (1.0 + 0.231_641_9 * d.abs());
        let poly = k * (0.319_381_53 + k * (-0.356_563_78 + k * (1.781_477_9 + k * (-1.821_255_9 + k * 1.330_274_5))));
        let tail = 0.398_942_3 * (-0.5 * d * d).exp() * poly;
        if d > 0.0 { 1.0 - tail } else { tail }
    };
    let price = |(&spot, &strike, &years): (&f32, &f32, &f32)| {
        let spread = vol * years.sqrt();
        let d1 = ((spot / strike).ln() + (rate + 0.5 * vol * vol) * years) / spread;
        let (n1, n2, discounted) = (cdf(d1), cdf(d1 - spread), strike * (-rate * years).exp());
        (spot * n1 - discounted * n2, discounted * (1.0 - n2) - spot * (1.0 - n1))
    };
    let (call, put): (Vec<_>, Vec<_>) = (flat(spot), flat(strike), flat(years)).into_par_iter().map(price).unzip();
    (call.into(), put.into())
}

pub fn dot(a: &Array1<f32>, b: &Array1<f32>) -> f32 {
    flat(a).par_chunks(GRAIN).zip(flat(b).par_chunks(GRAIN)).map(|(a, b)| aview1(a).dot(&aview1(b))).sum()
}

pub fn standardize(x: &Array2<f32>) -> Array2<f32> {
    let (rows, cols) = x.dim();
    let mean = total(rows, Ix1(cols), |sum, i| *sum += &x.row(i)) / rows as f32;
    let squares =
        total(rows, Ix1(cols), |sum, i| azip!((sum in sum, x in x.row(i), m in &mean) *sum += (x - m).powi(2)));
    let scale = (squares / rows as f32).sqrt().recip();
    by_rows(x.dim(), |i, y| azip!((y in y, x in x.row(i), m in &mean, s in &scale) *y = (x - m) * s))
}

pub fn softmax(x: &Array2<f32>) -> Array2<f32> {
    by_rows(x.dim(), |i, y| {
        let (max, mut y) = (x.row(i).fold(f32::MIN, |max, &x| max.max(x)), ArrayViewMut1::from(y));
        azip!((y in &mut y, x in x.row(i)) *y = (x - max).exp());
        y *= y.sum().recip();
    })
}

pub fn transpose_add(a: &Array2<f32>, b: &Array2<f32>) -> Array2<f32> {
    const TILE: usize = 32;
    let mut sum = Array2::zeros(a.dim());
    blocks(&mut sum, TILE).for_each(|(i, mut block)| {
        for (j, tile) in (0..).step_by(TILE).zip(block.axis_chunks_iter_mut(Axis(1), TILE)) {
            let at = s![i..i + tile.nrows(), j..j + tile.ncols()];
            azip!((sum in tile, a in a.slice(at), b in b.t().slice(at)) *sum = a + b);
        }
    });
    sum
}

pub fn nbody(position: &Array2<f32>, mass: &Array1<f32>) -> Array2<f32> {
    by_rows(position.dim(), |i, force| {
        let (here, mut sum) = (row(position, i), [0.0; 3]);
        for (there, mass) in flat(position).chunks_exact(3).zip(mass) {
            let offset = [0, 1, 2].map(|k| there[k] - here[k]);
            let inverse = offset.iter().fold(0.01, |sum, d| sum + d * d).sqrt().recip();
            sum = [0, 1, 2].map(|k| sum[k] + offset[k] * mass * inverse.powi(3));
        }
        force.copy_from_slice(&sum);
    })
}

pub fn matmul(a: &ArrayRef2<f32>, b: &ArrayRef2<f32>) -> Array2<f32> {
    let mut product = Array2::zeros((a.nrows(), b.ncols()));
    blocks(&mut product, a.nrows().div_ceil(rayon::current_num_threads()))
        .for_each(|(i, mut block)| general_mat_mul(1.0, &a.slice(s![i..i + block.nrows(), ..]), b, 0.0, &mut block));
    product
}

pub fn logistic_grad(weights: &Array1<f32>, x: &Array2<f32>, y: &Array1<f32>) -> Array1<f32> {
    let residual = |i| 1.0 / (1.0 + (-x.row(i).dot(weights)).exp()) - y[i];
    total(x.nrows(), weights.raw_dim(), |sum, i| sum.scaled_add(residual(i), &x.row(i))) / x.nrows() as f32
}

type Layer = (Array2<f32>, Array1<f32>, Array1<f32>);

pub fn layernorm_grad(x: &Array2<f32>, gain: &Array1<f32>, upstream: &Array2<f32>) -> Layer {
    let (mut dx, cols) = (Array2::zeros(x.dim()), x.ncols());
    let walk = |(first, mut block): (usize, ArrayViewMut2<f32>)| {
        let [mut dgain, mut dbias, mut normal] = [(); 3].map(|()| Array1::<f32>::zeros(cols));
        for (i, mut dx) in (first..).zip(block.rows_mut()) {
            let mean = x.row(i).sum() / cols as f32;
            azip!((normal in &mut normal, x in x.row(i)) *normal = x - mean);
            let scale = (normal.dot(&normal) / cols as f32 + 1e-5).sqrt().recip();
            normal *= scale;
            azip!((dx in &mut dx, up in upstream.row(i), gain in gain) *dx = up * gain);
            let (shift, tilt) = (dx.sum() / cols as f32, dx.dot(&normal) / cols as f32);
            azip!((dx in &mut dx, normal in &normal) *dx = (*dx - shift - normal * tilt) * scale);
            azip!((dgain in &mut dgain, up in upstream.row(i), normal in &normal) *dgain += up * normal);
            dbias += &upstream.row(i);
        }
        (dgain, dbias)
    };
    let sums = blocks(&mut dx, 64).map(walk).reduce_with(|a, b| (a.0 + b.0, a.1 + b.1));
    let (dgain, dbias) = sums.expect("there is a row");
    (dx, dgain, dbias)
}

type Network<M, V> = (M, V, M, V);

pub fn mlp_step(
    (w1, b1, w2, b2): Network<&Array2<f32>, &Array1<f32>>,
    x: &Array2<f32>,
    onehot: &Array2<f32>,
) -> Network<Array2<f32>, Array1<f32>> {
    let mut hidden = matmul(x, w1) + b1;
    blocks(&mut hidden, 4).for_each(|(_, mut block)| block.mapv_inplace(f32::tanh));
    let outer = (softmax(&(hidden.dot(w2) + b2)) - onehot) * (-0.01 / x.nrows() as f32);
    let inner = outer.dot(&w2.t()) * (1.0 - hidden.pow2());
    let sum = |rows: &Array2<f32>| rows.sum_axis(Axis(0));
    (matmul(&x.t(), &inner) + w1, sum(&inner) + b1, hidden.t().dot(&outer) + w2, sum(&outer) + b2)
}

pub fn cumsum(x: &Array1<f32>) -> Array1<f32> {
    let add = |sum: &mut f32, x: f32| Some(std::mem::replace(sum, *sum + x));
    let totals: Vec<f32> = flat(x).par_chunks(GRAIN).map(|block| aview1(block).sum()).collect();
    let starts: Vec<f32> = totals.into_iter().scan(0.0, add).collect();
    let mut sums = vec![0.0; x.len()];
    sums.par_chunks_mut(GRAIN).zip(flat(x).par_chunks(GRAIN)).zip(starts).for_each(|((sums, block), mut sum)| {
        for (to, x) in sums.iter_mut().zip(block) {
            sum += x;
            *to = sum;
        }
    });
    sums.into()
}

pub fn histogram(x: &Array1<f32>) -> Array1<i32> {
    let count = |block: &[f32]| {
        let mut bins = [0; 1024];
        block.iter().for_each(|x| bins[((x + 1.0) * 511.5) as u32 as usize] += 1);
        arr1(&bins)
    };
    flat(x).par_chunks(16 * GRAIN).map(count).reduce(|| Array1::zeros(1024), |a, b| a + b)
}

pub fn sort(x: &Array1<f32>) -> Array1<f32> {
    let mut sorted = x.to_vec();
    sorted.par_sort_unstable_by(f32::total_cmp);
    sorted.into()
}

pub fn spmv(rows: &Array1<i32>, cols: &Array1<i32>, values: &Array1<f32>, x: &Array1<f32>) -> Array1<f32> {
    const HEIGHT: usize = 1024;
    let (rows, cols, values, x) = (flat(rows), flat(cols), flat(values), flat(x));
    let mut product = vec![0.0; x.len()];
    product.par_chunks_mut(HEIGHT).enumerate().for_each(|(block, sums)| {
        let mut entry = rows.partition_point(|&row| (row as usize) < block * HEIGHT);
        for (row, sum) in ((block * HEIGHT) as i32..).zip(sums) {
            let end = entry + rows[entry..].iter().take_while(|&&other| other == row).count();
            *sum = (entry..end).map(|k| values[k] * x[cols[k] as usize]).sum();
            entry = end;
        }
    });
    product.into()
}

pub fn kmeans(points: &Array2<f32>, centres: &Array2<f32>) -> Array2<f32> {
    let by_feature: Vec<[f32; 64]> = centres.columns().into_iter().map(|c| std::array::from_fn(|j| c[j])).collect();
    // The last column counts the points.
    let sums = total(points.nrows(), Ix2(64, 17), |sums, i| {
        let mut squared = [0.0; 64];
        for (x, feature) in row(points, i).iter().zip(&by_feature) {
            squared.iter_mut().zip(feature).for_each(|(sum, centre)| *sum += (x - centre).powi(2));
        }
        let nearest = (0..64).fold(0, |best, j| if squared[j] < squared[best] { j } else { best });
        sums.row_mut(nearest).into_iter().zip(row(points, i).iter().chain([&1.0])).for_each(|(sum, x)| *sum += x);
    });
    &sums.slice(s![.., ..16]) / &sums.slice(s![.., 16..])
}

pub fn monte_carlo(spot: f32, paths: usize) -> f32 {
    let payoff = |z: f32| (spot * (-0.025 + 0.3 * z).exp() - 100.0).max(0.0);
    let pair = |rng: &mut fastrand::Rng| {
        let (radius, (sin, cos)) =
            ((-2.0 * (1.0 - rng.f32()).ln()).sqrt(), (std::f32::consts::TAU * rng.f32()).sin_cos());
        payoff(radius * sin) + payoff(radius * cos)
    };
    let pairs = paths.div_ceil(2);
    let block = |first: usize| {
        let mut rng = fastrand::Rng::with_seed(first as u64);
        (first..pairs.min(first + GRAIN)).map(|_| pair(&mut rng)).sum::<f32>()
    };
    (0..pairs).into_par_iter().step_by(GRAIN).map(block).sum::<f32>() / (2 * pairs) as f32
}

pub fn heat(u: &Array2<f32>) -> Array2<f32> {
    let (rows, cols) = u.dim();
    let [mut grid, mut next] = [(); 2].map(|()| Array2::<f32>::zeros((rows + 2, cols + 2)));
    grid.slice_mut(s![1..-1, 1..-1]).assign(u);
    for _ in 0..100 {
        blocks(&mut next, 32).for_each(|(first, mut block)| {
            for (i, mut to) in (first..).zip(block.rows_mut()).filter(|(i, _)| (1..=rows).contains(i)) {
                let near = |i: usize, j: usize| &row(&grid, i)[j..j + cols];
                Zip::from(to.slice_mut(s![1..-1]))
                    .and(near(i, 1))
                    .and(near(i - 1, 1))
                    .and(near(i + 1, 1))
                    .and(near(i, 0))
                    .and(near(i, 2))
                    .for_each(|to, u, up, down, left, right| *to = u + 0.2 * (up + down + left + right - 4.0 * u));
            }
        });
        std::mem::swap(&mut grid, &mut next);
    }
    grid.slice_move(s![1..-1, 1..-1])
}

pub fn lorenz(x: &Array1<f32>, y: &Array1<f32>, z: &Array1<f32>) -> [Array1<f32>; 3] {
    const BLOCK: usize = 256;
    let slope = |x: f32, y: f32, z: f32| (10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z);
    let [mut x, mut y, mut z] = [x, y, z].map(|part| part.to_vec());
    (x.par_chunks_mut(BLOCK), y.par_chunks_mut(BLOCK), z.par_chunks_mut(BLOCK)).into_par_iter().for_each(
        |(x, y, z)| {
            for _ in 0..250 {
                for ((x, y), z) in x.iter_mut().zip(&mut *y).zip(&mut *z) {
                    let (dx, dy, dz) = slope(*x, *y, *z);
                    let (dx, dy, dz) = slope(*x + 0.001 * dx, *y + 0.001 * dy, *z + 0.001 * dz);
                    (*x, *y, *z) = (*x + 0.002 * dx, *y + 0.002 * dy, *z + 0.002 * dz);
                }
            }
        },
    );
    [x, y, z].map(Array1::from)
}

pub fn mandelbrot(re: &Array2<f32>, im: &Array2<f32>) -> Array2<i32> {
    by_rows(re.dim(), |i, counts| {
        azip!((count in counts, re in re.row(i), im in im.row(i)) {
            let (mut x, mut y, mut steps) = (0.0, 0.0, 0);
            while steps < 250 && x * x + y * y <= 4.0 {
                (x, y, steps) = (x * x - y * y + re, 2.0 * x * y + im, steps + 1);
            }
            *count = steps;
        });
    })
}
