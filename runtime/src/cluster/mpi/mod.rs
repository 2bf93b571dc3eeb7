//! The device `mpi`: a group with one member in each rank of the job that `mpirun` started.

mod launcher;
#[allow(unsafe_code, reason = "it calls MPI")]
mod library;
mod world;

use arraze_compiler::error::Result;

pub use self::world::World;
use crate::{Device, DeviceKind, group::Group, select};

/// Joins the job. Ranks on one machine take turns among its devices of the kind `node`, or else of its best kind.
pub fn open(address: &str, node: Option<&str>) -> Result<Device> {
    let world = World::get()?;
    let own = select::of_node(node, launcher::local_rank().unwrap_or(world.rank))?;
    let name = format!("rank {} of {}, on {own}", world.rank, world.ranks);
    let members = (0..world.ranks).map(|rank| (rank == world.rank).then(|| own.clone())).collect();
    let group = Group::new(members, vec![1.0; world.ranks], Some(Box::new(world)))?;
    Ok(Device::of_group(address.into(), name, DeviceKind::Cluster, group))
}

/// The job that `device` is a rank of, if it is one.
pub fn world_of(device: &Device) -> Option<&'static World> {
    device.as_group().filter(|_| device.kind() == DeviceKind::Cluster).and_then(|_| World::get().ok())
}
