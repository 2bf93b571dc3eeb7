//! Making a group, and asking it about its members.

use arraze_compiler::{
    error::{Error, ErrorKind, Report, Result},
    staged::Team,
};

use super::{Group, weights};
use crate::{Device, DeviceKind};

impl Device {
    /// Several devices as one. Work is split along first axes; what cannot be split runs on the first member.
    ///
    /// Its arrays are spread over the members and stay there between calls. Each member's share of the rows follows
    /// the power that its driver states. A member that is a group stands for its own members.
    ///
    /// ```
    /// use arraze::prelude::*;
    ///
    /// let both = Device::group([Device::host(), Device::host()])?.with_least_split_bytes(0)?;
    /// let total = both.jit(|x: Expr1<i32>| x.sum()).call(array![1, 2, 3, 4])?;
    /// assert_eq!(total.to_scalar()?, 10);
    /// assert_eq!(both.stats().exchanged_bytes, 4, "the second member sent its sum to the first");
    /// # Ok::<(), arraze::Error>(())
    /// ```
    pub fn group(members: impl IntoIterator<Item = Device>) -> Result<Device> {
        let members: Vec<_> = members.into_iter().flat_map(|member| member.members()).collect();
        if members.is_empty() {
            return Err(refusal("a group needs at least one member".into()));
        }
        let is_single = |member: &&Device| {
            matches!(member.kind(), DeviceKind::Host | DeviceKind::Cpu | DeviceKind::Gpu | DeviceKind::Accelerator)
        };
        if let Some(cluster) = members.iter().find(|member| !is_single(member)) {
            return Err(refusal(format!("{cluster} cannot be a member of a group")));
        }
        let weights = members.iter().map(weights::stated).collect();
        Ok(Device::of_members(Group::new(members.into_iter().map(Some).collect(), weights, None)?))
    }

    /// The members of a group; of any other device, itself.
    pub fn members(&self) -> Vec<Device> {
        self.local_group()
            .map_or_else(|_| vec![self.clone()], |group| group.members.iter().flatten().cloned().collect())
    }

    /// The share of the rows that each of its [`members`](Device::members) gets. They add up to 1.
    pub fn weights(&self) -> Vec<f64> {
        let weights = self.local_group().map_or(&[1.0][..], |group| &group.team.weights);
        weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect()
    }

    /// A new group of the same members, whose shares are in these proportions. A weight of 0 gives a member no rows.
    pub fn with_weights(&self, weights: &[f64]) -> Result<Device> {
        let Group { members, team, .. } = self.local_group()?;
        if weights.len() != members.len() {
            return Err(refusal(format!("{self} needs {} weights, and was given {}", members.len(), weights.len())));
        }
        let total: f64 = weights.iter().sum();
        if !(weights.iter().all(|&weight| weight >= 0.0) && total > 0.0 && total.is_finite()) {
            return Err(refusal(format!("weights are finite, not negative and not all 0, unlike {weights:?}")));
        }
        self.with_team(Team { weights: weights.to_vec(), ..team.clone() })
    }

    /// A new group of the same members, whose shares follow their speed in a short trial, which this waits for.
    ///
    /// Shares decide the order of a sum. To get the same bits in another run, give it this one's [`weights`](Device::weights).
    pub fn with_measured_weights(&self) -> Result<Device> {
        let speeds = self.local_group()?.members.iter().flatten().map(weights::measured);
        self.with_weights(&speeds.collect::<Result<Vec<_>>>()?)
    }

    /// A new group of the same members, which splits the arrays that have at least so many bytes.
    ///
    /// The default is what the environment variable `ARRAZE_SPLIT_BYTES` says, or else 1 MiB.
    pub fn with_least_split_bytes(&self, bytes: u64) -> Result<Device> {
        self.with_team(Team { least_bytes: bytes.try_into().unwrap_or(usize::MAX), ..self.local_group()?.team.clone() })
    }

    fn with_team(&self, team: Team) -> Result<Device> {
        Ok(Device::of_members(Group { members: self.local_group()?.members.clone(), team, link: None }))
    }

    fn of_members(group: Group) -> Device {
        let list =
            |word: fn(&Device) -> &str, comma| group.members.iter().flatten().map(word).collect::<Vec<_>>().join(comma);
        Device::of_group(list(Device::address, ","), list(Device::name, " + "), DeviceKind::Group, group)
    }

    fn local_group(&self) -> Result<&Group> {
        self.as_group().filter(|group| group.link.is_none()).ok_or_else(|| refusal(format!("{self} is not a group")))
    }
}

fn refusal(message: String) -> Error {
    Report::new(ErrorKind::Device, message).into()
}
