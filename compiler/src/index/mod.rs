//! Integer expressions over loop variables, kept simplified.
//!
//! An [`Index`] is a constant plus multiples of [`Atom`]s. Every constructor simplifies with the help of the axes'
//! extents, so that views which undo each other leave nothing behind: `(x / 4) * 4 + x % 4` is `x`, and
//! `(4 i + j) / 4` is `i` when `j` is below 4.

mod axis;
mod interior;
mod maps;

use std::{ops, rc::Rc};

use smallvec::{SmallVec, smallvec};

pub use axis::{Axis, AxisSet, MAX_AXES};
pub use interior::interior;
pub use maps::{Coordinates, Placed, locate, offset, row_major_strides, through_view};

/// An integer that depends on a kernel's axes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Index {
    /// Distinct atoms in ascending order, each with a factor that is not zero.
    terms: SmallVec<[(Atom, i64); 1]>,
    constant: i64,
}

/// A part of an [`Index`] that is not a sum.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    /// A loop variable.
    Axis(Axis),
    /// The quotient of an index that is never negative.
    Div(Rc<Index>, i64),
    /// The remainder of an index that is never negative.
    Mod(Rc<Index>, i64),
    /// The nearest number from 0 to this one.
    Clamp(Rc<Index>, i64),
    /// The magnitude.
    Abs(Rc<Index>),
}

/// The least and the greatest value of something.
pub type Bounds = (i64, i64);

impl Index {
    /// Its atoms and their factors.
    pub fn terms(&self) -> &[(Atom, i64)] {
        &self.terms
    }

    /// What is added to the terms.
    pub fn constant(&self) -> i64 {
        self.constant
    }

    /// Its value, if that depends on no axis.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The axis, if it is nothing more.
    pub fn as_axis(&self) -> Option<Axis> {
        match self.terms[..] {
            [(Atom::Axis(axis), 1)] if self.constant == 0 => Some(axis),
            _ => None,
        }
    }

    /// The axes that it depends on.
    pub fn axes(&self) -> AxisSet {
        self.terms.iter().map(|(atom, _)| atom.axes()).collect()
    }

    /// How much it grows with each step along `axis`, if that is always the same.
    pub fn stride(&self, axis: Axis) -> Option<i64> {
        self.terms.iter().try_fold(0, |stride, (atom, factor)| match atom {
            Atom::Axis(own) if *own == axis => Some(*factor),
            _ => (!atom.axes().contains(axis)).then_some(stride),
        })
    }

    /// Whether it is `axis` plus a multiple of `pack`.
    pub fn runs_in_packs(&self, axis: Axis, pack: usize) -> bool {
        let others = self.terms.iter().filter(|(atom, _)| *atom != Atom::Axis(axis)).map(|(_, factor)| factor);
        self.stride(axis) == Some(1) && others.chain([&self.constant]).all(|factor| factor % pack as i64 == 0)
    }

    /// Bounds on its value.
    pub fn bounds(&self) -> Bounds {
        self.sum_of_bounds(self.constant, Atom::bounds)
    }

    /// Bounds on how much it grows with one step along `axis`.
    pub fn steps(&self, axis: Axis) -> Bounds {
        self.sum_of_bounds(0, |atom| atom.steps(axis))
    }

    /// A bound on the magnitude of every number that arises in computing it.
    pub fn magnitude(&self) -> i64 {
        self.terms.iter().fold(self.constant.abs(), |total, (atom, factor)| {
            let own = atom.bounds().1.max(1).saturating_mul(factor.abs());
            total.saturating_add(own).max(atom.operand().map_or(0, Index::magnitude))
        })
    }

    /// How many divisions, clamps and magnitudes it spells.
    pub fn complexity(&self) -> usize {
        self.terms.iter().filter_map(|(atom, _)| atom.operand()).map(|operand| 1 + operand.complexity()).sum()
    }

    /// Whether it depends on the two axes only through `outer * inner.extent + inner`.
    pub fn runs_through(&self, outer: Axis, inner: Axis) -> bool {
        let factor = |axis| self.terms.iter().find(|(atom, _)| *atom == Atom::Axis(axis)).map_or(0, |term| term.1);
        factor(inner).checked_mul(inner.extent as i64) == Some(factor(outer))
            && self.terms.iter().filter_map(|(atom, _)| atom.operand()).all(|x| x.runs_through(outer, inner))
    }

    /// The index with each axis replaced.
    pub fn substitute(&self, replace: &impl Fn(Axis) -> Index) -> Index {
        self.terms.iter().fold(Index::from(self.constant), |sum, (atom, factor)| {
            let replaced = match atom {
                Atom::Axis(axis) => replace(*axis),
                Atom::Div(x, divisor) => x.substitute(replace) / *divisor,
                Atom::Mod(x, divisor) => x.substitute(replace) % *divisor,
                Atom::Clamp(x, last) => x.substitute(replace).clamp_to(*last),
                Atom::Abs(x) => x.substitute(replace).abs(),
            };
            sum + replaced * *factor
        })
    }

    /// The nearest number from 0 to `last`.
    pub fn clamp_to(self, last: i64) -> Index {
        match self.bounds() {
            (low, high) if low >= 0 && high <= last => self,
            (_, high) if high <= 0 || last == 0 => Index::from(0),
            (low, _) if low >= last => Index::from(last),
            _ => Atom::Clamp(Rc::new(self), last).into(),
        }
    }

    /// The magnitude.
    pub fn abs(self) -> Index {
        match self.bounds() {
            (0.., _) => self,
            (_, ..=0) => self * -1,
            _ => Atom::Abs(Rc::new(self)).into(),
        }
    }

    fn sum_of_bounds(&self, start: i64, bounds: impl Fn(&Atom) -> Bounds) -> Bounds {
        self.terms.iter().fold((start, start), |(low, high), (atom, factor)| {
            let (a, b) = bounds(atom);
            let (a, b) = (a.saturating_mul(*factor), b.saturating_mul(*factor));
            (low.saturating_add(a.min(b)), high.saturating_add(a.max(b)))
        })
    }

    /// The index as `divisor * whole + rest`, where the least value of `rest` is from 0 to just below `divisor`.
    fn separate(&self, divisor: i64) -> (Index, Index) {
        let (mut whole, mut rest) = (Index::default(), Index::from(self.constant));
        for (atom, factor) in &self.terms {
            match factor % divisor {
                0 => whole.terms.push((atom.clone(), factor / divisor)),
                _ => rest.terms.push((atom.clone(), *factor)),
            }
        }
        whole.constant = rest.bounds().0.div_euclid(divisor);
        rest.constant -= whole.constant * divisor;
        (whole, rest)
    }

    /// The index as `unit * high + low` with `low` below `unit`, for a `unit` above 1 that divides `divisor`.
    fn digits(&self, divisor: i64) -> Option<(i64, Index, Index)> {
        self.terms.iter().map(|(_, factor)| gcd(factor.abs(), divisor)).filter(|&unit| unit > 1).find_map(|unit| {
            let (high, low) = self.separate(unit);
            (low.bounds().1 < unit).then_some((unit, high, low))
        })
    }

    fn add_terms(&mut self, other: &Index, scale: i64) {
        self.constant += other.constant * scale;
        for (atom, factor) in &other.terms {
            match self.terms.binary_search_by(|(own, _)| own.cmp(atom)) {
                Ok(at) => self.terms[at].1 += factor * scale,
                Err(at) => self.terms.insert(at, (atom.clone(), factor * scale)),
            }
        }
        self.terms.retain(|(_, factor)| *factor != 0);
    }

    /// Replaces `x % n` by `x - n * (x / n)` if that cancels a quotient, and says whether it did.
    fn rejoin_digits(&mut self) -> bool {
        let rejoined = self.terms.iter().find_map(|(atom, factor)| {
            let Atom::Mod(x, divisor) = atom else { return None };
            let mut candidate = self.clone();
            candidate.add_terms(&atom.clone().into(), -factor);
            candidate.add_terms(x, *factor);
            candidate.add_terms(&(Index::clone(x) / *divisor), factor.checked_mul(-divisor)?);
            (candidate.complexity() < self.complexity()).then_some(candidate)
        });
        rejoined.map(|simpler| *self = simpler).is_some()
    }
}

impl Atom {
    fn operand(&self) -> Option<&Index> {
        match self {
            Atom::Axis(_) => None,
            Atom::Div(x, _) | Atom::Mod(x, _) | Atom::Clamp(x, _) | Atom::Abs(x) => Some(x),
        }
    }

    fn axes(&self) -> AxisSet {
        match self {
            Atom::Axis(axis) => (*axis).into(),
            _ => self.operand().map_or(AxisSet::EMPTY, Index::axes),
        }
    }

    fn bounds(&self) -> Bounds {
        let (low, high) = self.operand().map_or((0, 0), Index::bounds);
        match *self {
            Atom::Axis(axis) => (0, axis.extent as i64 - 1),
            Atom::Div(_, divisor) => (low / divisor, high / divisor),
            Atom::Mod(_, divisor) => (0, divisor - 1),
            Atom::Clamp(_, last) => (low.max(0), high.min(last)),
            Atom::Abs(_) => (0, high.max(-low)),
        }
    }

    fn steps(&self, axis: Axis) -> Bounds {
        let (low, high) = self.operand().map_or((0, 0), |operand| operand.steps(axis));
        match *self {
            Atom::Axis(own) => (i64::from(own == axis), i64::from(own == axis)),
            _ if (low, high) == (0, 0) => (0, 0),
            Atom::Div(_, divisor) => (low.div_euclid(divisor), -(-high).div_euclid(divisor)),
            Atom::Mod(_, divisor) => (-divisor, if low >= 0 { high } else { divisor }),
            Atom::Clamp(..) => (low.min(0), high.max(0)),
            Atom::Abs(_) => (low.min(-high), high.max(-low)),
        }
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl From<i64> for Index {
    fn from(constant: i64) -> Index {
        Index { terms: SmallVec::new(), constant }
    }
}

impl From<Atom> for Index {
    fn from(atom: Atom) -> Index {
        Index { terms: smallvec![(atom, 1)], constant: 0 }
    }
}

impl From<Axis> for Index {
    fn from(axis: Axis) -> Index {
        Atom::Axis(axis).into()
    }
}

impl<R: Into<Index>> ops::Add<R> for Index {
    type Output = Index;
    fn add(mut self, other: R) -> Index {
        self.add_terms(&other.into(), 1);
        while self.rejoin_digits() {}
        self
    }
}

impl<R: Into<Index>> ops::Sub<R> for Index {
    type Output = Index;
    fn sub(self, other: R) -> Index {
        self + other.into() * -1
    }
}

impl ops::Mul<i64> for Index {
    type Output = Index;
    fn mul(self, factor: i64) -> Index {
        let mut product = Index::default();
        product.add_terms(&self, factor);
        product
    }
}

/// Rounds down. The divisor is positive.
impl ops::Div<i64> for Index {
    type Output = Index;
    fn div(self, divisor: i64) -> Index {
        let (mut whole, rest) = self.separate(divisor);
        let quotient = match &rest.terms[..] {
            _ if rest.bounds().1 < divisor => Index::from(0),
            [(Atom::Div(x, first), 1)] if rest.constant == 0 => Index::clone(x) / (first * divisor),
            _ => match rest.digits(divisor) {
                Some((unit, high, _)) => high / (divisor / unit),
                None => Atom::Div(Rc::new(rest), divisor).into(),
            },
        };
        whole.add_terms(&quotient, 1);
        whole
    }
}

/// Never negative. The divisor is positive.
impl ops::Rem<i64> for Index {
    type Output = Index;
    fn rem(mut self, divisor: i64) -> Index {
        // Wrapping twice is wrapping once, which keeps the indices of a repeated periodic stencil small.
        let wraps_too = |(atom, _): &(Atom, i64)| matches!(atom, Atom::Mod(_, inner) if inner % divisor == 0);
        while let Some(at) = self.terms.iter().position(wraps_too) {
            let (atom, factor) = self.terms.remove(at);
            self.add_terms(atom.operand().expect("a remainder has an operand"), factor);
        }
        let (_, rest) = self.separate(divisor);
        // Windows are cut from rows that are one longer than the axis which repeats in them.
        let mut reduced = rest.clone();
        reduced.terms.iter_mut().for_each(|(_, factor)| *factor %= divisor);
        if let Some(exact) = [&rest, &reduced].into_iter().find(|x| x.bounds().0 >= 0 && x.bounds().1 < divisor) {
            return exact.clone();
        }
        match rest.digits(divisor) {
            Some((unit, high, low)) => high % (divisor / unit) * unit + low,
            None => Atom::Mod(Rc::new(rest), divisor).into(),
        }
    }
}

#[cfg(test)]
mod tests;
