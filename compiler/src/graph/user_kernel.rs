//! A kernel that the user wrote in OpenCL C.
//!
//! It is a region whose operands are its inputs and then its outputs as they start. Its body only says which is which:
//! it returns the outputs unchanged.

use std::sync::Arc;

use super::{Graph, Op, RegionKind, Shape, Site};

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

impl Graph {
    /// The first kernel of the user's that it launches, at any depth.
    pub fn user_kernel(&self) -> Option<&UserKernel> {
        self.nodes().find_map(|(_, node)| match &node.op {
            Op::Region(region) => match &region.kind {
                RegionKind::Kernel(launch) => Some(&launch.kernel),
                _ => region.bodies().find_map(|body| body.user_kernel()),
            },
            _ => None,
        })
    }
}
