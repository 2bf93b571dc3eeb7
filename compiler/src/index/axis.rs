//! The loop variables of a kernel.

use std::ops;

/// The most axes that one kernel has.
pub const MAX_AXES: usize = 64;

/// A variable that runs from 0 to just below its extent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Axis {
    /// Its number in its kernel, below [`MAX_AXES`].
    pub id: usize,
    /// How many values it takes.
    pub extent: usize,
}

/// A set of one kernel's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisSet(u64);

impl AxisSet {
    /// No axis.
    pub const EMPTY: AxisSet = AxisSet(0);

    /// The set of these axes.
    pub fn of(axes: &[Axis]) -> AxisSet {
        axes.iter().copied().collect()
    }

    /// Whether `axis` is in it.
    pub fn contains(self, axis: Axis) -> bool {
        self.0 >> axis.id & 1 == 1
    }

    /// Whether all of it is in `other`.
    pub fn is_subset(self, other: AxisSet) -> bool {
        (self - other).is_empty()
    }

    /// Whether it has no axis.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Those of `axes` that are in it, in their order.
    pub fn among(self, axes: &[Axis]) -> impl DoubleEndedIterator<Item = Axis> + Clone {
        axes.iter().copied().filter(move |&axis| self.contains(axis))
    }

    /// Its axis, if it has exactly one, given all the kernel's axes.
    pub fn only(self, axes: &[Axis]) -> Option<Axis> {
        self.among(axes).next().filter(|_| self.0.is_power_of_two())
    }

    /// How many points it spans, given all the kernel's axes. It is a float because it only feeds estimates.
    pub fn volume(self, axes: &[Axis]) -> f64 {
        self.among(axes).map(|axis| axis.extent as f64).product()
    }
}

impl From<Axis> for AxisSet {
    fn from(axis: Axis) -> AxisSet {
        AxisSet(1 << axis.id)
    }
}

impl<A: Into<AxisSet>> FromIterator<A> for AxisSet {
    fn from_iter<I: IntoIterator<Item = A>>(parts: I) -> AxisSet {
        parts.into_iter().fold(AxisSet::EMPTY, |all, part| all | part)
    }
}

impl<A: Into<AxisSet>> ops::BitOr<A> for AxisSet {
    type Output = AxisSet;
    fn bitor(self, other: A) -> AxisSet {
        AxisSet(self.0 | other.into().0)
    }
}

impl ops::BitAnd for AxisSet {
    type Output = AxisSet;
    fn bitand(self, other: AxisSet) -> AxisSet {
        AxisSet(self.0 & other.0)
    }
}

impl<A: Into<AxisSet>> ops::Sub<A> for AxisSet {
    type Output = AxisSet;
    fn sub(self, other: A) -> AxisSet {
        AxisSet(self.0 & !other.into().0)
    }
}
