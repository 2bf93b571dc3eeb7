//! Decides which arrays of a launch the device keeps whole, and where each piece ends.

use std::ops::Range;

use arraze_compiler::{
    error::{Error, ErrorKind, Report, Result},
    footprint::{Footprint, Window},
};

use crate::engine::Engine;

/// The spare room is shared by the arrays that stay whole, the piece that runs, and the one that is on its way.
const SHARES: usize = 3;
/// Larger pieces would only leave the device idle for longer, before the first and after the last.
const AMPLE_BYTES: usize = 256 << 20;
/// A CPU leaves an array in the host's memory if it would take more than one part in so many of the budget.
const IN_PLACE_SHARE: usize = 16;

/// How the pieces of a launch get one array.
#[derive(Clone, Copy)]
pub struct Supply {
    pub bytes: usize,
    /// Whether each has a window of its own. If not, they share the whole.
    pub is_windowed: bool,
    /// Whether kernels read it in the host's memory, where it takes none of the budget.
    pub is_in_place: bool,
}

/// The way to cut one launch.
pub struct Cut<'a> {
    engine: &'a Engine,
    footprint: &'a Footprint,
    groups: usize,
    /// One for each of the footprint's arrays.
    pub supplies: Vec<Supply>,
    /// The most that the windows of a piece may take of the budget, unless it is a single work-group.
    limit: usize,
    /// The most that a single work-group's may.
    room: usize,
}

impl<'a> Cut<'a> {
    /// The cut for arrays of these sizes, or the reason why not even one work-group fits.
    pub fn new(
        engine: &'a Engine,
        footprint: &'a Footprint,
        groups: usize,
        sizes: &[usize],
        reads_in_place: bool,
    ) -> Result<Cut<'a>> {
        let (budget, largest) = (engine.budget(), engine.max_buffer_bytes());
        let supplies = footprint.arrays.iter().zip(sizes).map(|(array, &bytes)| {
            let is_in_place = reads_in_place && !array.is_written && bytes > budget / IN_PLACE_SHARE;
            Supply { bytes, is_windowed: true, is_in_place }
        });
        let mut cut = Cut { engine, footprint, groups, supplies: supplies.collect(), limit: 0, room: 0 };

        let mut least = vec![0; sizes.len()];
        for group in [0, groups / 2, groups - 1] {
            least
                .iter_mut()
                .zip(cut.windows(group..group + 1))
                .for_each(|(least, window)| *least = window.bytes().max(*least));
        }
        let mut spare =
            cut.charge(&least).and_then(|needed| budget.checked_sub(needed)).ok_or_else(|| cut.obstacle(&least))?;

        // An array that stays whole moves only once, and a result that does is on the device afterwards.
        let extra = |array: usize| engine.charge(sizes[array]).saturating_sub(engine.charge(least[array]));
        let mut arrays: Vec<_> = (0..sizes.len()).filter(|&array| sizes[array] <= largest).collect();
        arrays.sort_by_key(|&array| extra(array));
        let for_pieces = spare - spare / SHARES;
        for array in arrays {
            let Some(left) = spare.checked_sub(extra(array)).filter(|&left| left >= for_pieces) else { break };
            (cut.supplies[array].is_windowed, spare) = (false, left);
        }
        let needed = cut.charge(&least).unwrap_or(0);
        (cut.limit, cut.room) = (needed + (spare / SHARES).min(AMPLE_BYTES), needed + spare);
        Ok(cut)
    }

    /// The work-groups of the piece that starts with `first`: as many as fit.
    pub fn piece_from(&self, first: usize) -> Result<Range<usize>> {
        let needs = |end: usize| self.windows(first..end).iter().map(Window::bytes).collect::<Vec<_>>();
        let fits = |end: usize, limit: usize| self.charge(&needs(end)).is_some_and(|charge| charge <= limit);
        if !fits(first + 1, self.room) {
            return Err(self.obstacle(&needs(first + 1)));
        }
        let (mut fitting, mut too_far) = (first + 1, self.groups + 1);
        while too_far - fitting > 1 {
            let end = fitting.midpoint(too_far);
            *(if fits(end, self.limit) { &mut fitting } else { &mut too_far }) = end;
        }
        Ok(first..fitting)
    }

    /// What some work-groups are given of each array.
    pub fn windows(&self, groups: Range<usize>) -> Vec<Window> {
        let sizes: Vec<_> = self.supplies.iter().map(|supply| supply.bytes).collect();
        let windows = self.footprint.windows(groups, &sizes).into_iter().zip(&self.supplies);
        windows
            .map(|(window, supply)| if supply.is_windowed { window } else { Window::plain(0..supply.bytes) })
            .collect()
    }

    /// Why work-groups that need so many bytes of each array cannot run.
    fn obstacle(&self, needs: &[usize]) -> Error {
        let mut arrays: Vec<_> = needs.iter().copied().zip(&self.supplies).collect();
        arrays.retain(|&(bytes, supply)| !supply.is_in_place || bytes > self.engine.max_buffer_bytes());
        let total = arrays.iter().fold(0_usize, |total, &(bytes, _)| total.saturating_add(bytes));
        let (most, whole) = arrays.iter().map(|&(bytes, supply)| (bytes, supply.bytes)).max().unwrap_or_default();
        let (site, label) = match self.footprint.indexed {
            Some((site, bytes)) if most == whole && bytes >= whole => {
                (site, "its positions are computed, and may be anywhere in the array".into())
            }
            _ if most == whole => (self.footprint.site, "this needs all of the array at once".into()),
            _ => (self.footprint.site, format!("the least piece of this needs {most} bytes of the array")),
        };
        let (name, budget, largest) =
            (&self.engine.adapter().name, self.engine.budget(), self.engine.max_buffer_bytes());
        let message = format!("no room on `{name}` for an array of {whole} bytes, and its use cannot be split further");
        let sums =
            format!("{total} bytes are needed at once; the budget is {budget}, and the largest buffer {largest}");
        let report = Report::new(ErrorKind::OutOfMemory, message).with_label(site, label as String);
        report.with_note(sums).with_note(self.engine.advice()).into()
    }

    /// What windows of these sizes take of the budget, unless the driver has no buffer for one of them.
    fn charge(&self, windows: &[usize]) -> Option<usize> {
        let mut windows = windows.iter().zip(&self.supplies).filter(|(_, supply)| supply.is_windowed);
        windows.try_fold(0_usize, |total, (&bytes, supply)| {
            let charge = if supply.is_in_place { 0 } else { self.engine.charge(bytes) };
            total.checked_add(charge).filter(|_| bytes <= self.engine.max_buffer_bytes())
        })
    }
}
