//! A kernel that the user wrote in OpenCL C.
//!
//! It is a region whose operands are its inputs and then its outputs as they start. Its body only says which is which:
//! it returns the outputs unchanged.

use std::sync::Arc;

use super::{Shape, Site};

/// The user's text, and how to group its work-items.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UserKernel {
    /// The kernel's name in the source.
    pub name: Arc<str>,
    /// A whole program.
    pub source: Arc<str>,
    /// The extents of a work-group, unless the driver chooses them.
    pub work_group: Option<Shape>,
    /// Where the user made it.
    pub site: Site,
}

/// One run of a [`UserKernel`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UserLaunch {
    /// What runs.
    pub kernel: UserKernel,
    /// How many work-items there are along each of one to three dimensions.
    pub grid: Shape,
}
