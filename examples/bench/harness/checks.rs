//! Compares results with their references.

use std::ops::Range;

use arraze::prelude::*;
use example_support::Result;
use rayon::prelude::*;

use super::Harness;

/// How much of a large result is compared with its reference. All of it must be finite.
const SAMPLED_ELEMENTS: usize = 1 << 18;
const SAMPLED_ROWS: usize = 64;
const BAND_ROWS: usize = 160;

impl Harness {
    /// Demands the very elements of `expected`, in all but the fraction `spare` of the places.
    pub fn check_equal<T: Element, D: Dimension>(
        &mut self,
        result: &DeviceArray<T, D>,
        expected: Array<T, D>,
        spare: f64,
    ) -> Result {
        let result = fetch_shaped(result, expected.shape())?;
        let differing = result.iter().zip(&expected).filter(|(found, expected)| found != expected).count();
        self.figures.error = differing as f64 / expected.len() as f64;
        if self.figures.error > spare {
            return Err(format!("wrong result: {differing} of {} elements differ", expected.len()).into());
        }
        Ok(())
    }

    /// Compares a matrix's first, last and one random band of rows with `expected(rows)`.
    pub fn check_bands(
        &mut self,
        result: &DeviceArray<f32, Ix2>,
        shape: [usize; 2],
        expected: impl Fn(Range<usize>) -> Array2<f64> + Sync,
    ) -> Result {
        let (result, height) = (fetch(result, &shape)?, BAND_ROWS.min(shape[0]));
        let last = shape[0] - height;
        let bands = [0, self.rng.usize(..=last), last].map(|start| start..start + height);
        let expected: Vec<_> = bands.par_iter().map(|rows| expected(rows.clone())).collect();
        let found = bands.into_iter().flat_map(|rows| result.slice(s![rows, ..]));
        self.compare(found.copied().zip(expected.into_iter().flatten()))
    }

    /// Compares a whole result with its reference.
    pub fn check<D: Dimension>(&mut self, result: &DeviceArray<f32, D>, expected: Array<f64, D>) -> Result {
        self.compare(fetch(result, expected.shape())?.into_iter().zip(expected))
    }

    /// Compares a sample of a vector of `len` elements with `expected(index)`.
    pub fn check_elements(
        &mut self,
        result: &DeviceArray<f32, Ix1>,
        len: usize,
        expected: impl Fn(usize) -> f64 + Sync,
    ) -> Result {
        let result = fetch(result, &[len])?;
        let sample = self.sample(len, SAMPLED_ELEMENTS);
        let pairs: Vec<_> = sample.into_par_iter().map(|index| (result[index], expected(index))).collect();
        self.compare(pairs.into_iter())
    }

    /// Compares a sample of the rows of a matrix with `expected(row)`.
    pub fn check_rows(
        &mut self,
        result: &DeviceArray<f32, Ix2>,
        shape: [usize; 2],
        expected: impl Fn(usize) -> Array1<f64> + Sync,
    ) -> Result {
        let result = fetch(result, &shape)?;
        let sample = self.sample(shape[0], SAMPLED_ROWS);
        let pairs = sample.into_par_iter().flat_map_iter(|row| result.row(row).into_iter().copied().zip(expected(row)));
        self.compare(pairs.collect::<Vec<_>>().into_iter())
    }

    /// Every index if there are few, and otherwise both ends and random ones, which no tile size can line up with.
    fn sample(&mut self, len: usize, most: usize) -> Vec<usize> {
        if len <= most {
            return (0..len).collect();
        }
        (2..most).map(|_| self.rng.usize(..len)).chain([0, len - 1]).collect()
    }

    fn compare(&mut self, pairs: impl Iterator<Item = (f32, f64)>) -> Result {
        let (mut worst, mut scale) = (0.0_f64, f64::MIN_POSITIVE);
        for (found, expected) in pairs {
            if !expected.is_finite() {
                return Err(format!("the reference holds {expected}").into());
            }
            worst = worst.max((f64::from(found) - expected).abs());
            scale = scale.max(expected.abs());
        }
        if worst > self.tolerance * scale {
            return Err(format!("wrong result: off by {worst:.3e} among values of up to {scale:.3e}").into());
        }
        self.figures.error = self.figures.error.max(worst / scale);
        Ok(())
    }
}

/// A result on the host, if it has this shape.
fn fetch_shaped<T: Element, D: Dimension>(result: &DeviceArray<T, D>, shape: &[usize]) -> Result<Array<T, D>> {
    let result = result.to_ndarray()?;
    if result.shape() != shape {
        return Err(format!("wrong result: its shape is {:?}, not {shape:?}", result.shape()).into());
    }
    Ok(result)
}

/// As [`fetch_shaped`], if it is also finite throughout.
fn fetch<D: Dimension>(result: &DeviceArray<f32, D>, shape: &[usize]) -> Result<Array<f32, D>> {
    let result = fetch_shaped(result, shape)?;
    let elements = result.as_standard_layout();
    let elements = elements.as_slice().expect("the layout is standard");
    match elements.par_iter().with_min_len(1 << 16).position_first(|value| !value.is_finite()) {
        Some(index) => Err(format!("wrong result: element {index} is {}", elements[index]).into()),
        None => Ok(result),
    }
}
