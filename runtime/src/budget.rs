//! How much memory a device may hold.

use std::env;

use arraze_compiler::error::{ErrorKind, Report, Result};

use crate::{Device, opencl::Adapter};

/// The environment variable that sets the budget of each device that is opened.
const VARIABLE: &str = "ARRAZE_MEMORY_LIMIT";
/// By default one part in so many of a device's own memory is left to its driver and its display.
const RESERVED_SHARE: usize = 10;

impl Device {
    /// The most bytes that it may hold. The interpreter, whose arrays are on the host anyway, has no limit.
    ///
    /// It starts as the environment variable `ARRAZE_MEMORY_LIMIT` says, in a form such as `512MiB`, `2GB` or `50%`. If
    /// that is not set, it is nine tenths of a GPU's memory, or all that a CPU's driver offers. A group gives the least of its members'.
    pub fn memory_budget(&self) -> u64 {
        self.parts()
            .map(Device::memory_budget)
            .fold(self.engine().map_or(u64::MAX, |engine| engine.budget() as u64), u64::min)
    }

    /// Sets that limit, for each member of a group and up to the size of the device's memory, and spills what is over it to the host.
    pub fn set_memory_budget(&self, bytes: u64) -> Result<()> {
        self.parts().try_for_each(|member| member.set_memory_budget(bytes))?;
        self.engine().map_or(Ok(()), |engine| engine.set_budget(at_most(bytes, engine.adapter().memory_bytes)))
    }
}

/// The budget that a device starts with.
pub fn initial(adapter: &Adapter) -> Result<usize> {
    let (text, memory) = (env::var_os(VARIABLE).unwrap_or_default(), adapter.memory_bytes);
    if text.is_empty() {
        return Ok(if adapter.is_discrete { memory - memory / RESERVED_SHARE } else { memory });
    }
    let text = text.to_string_lossy();
    let bytes =
        text.trim().strip_suffix('%').map_or_else(|| parse_size(&text), |part| scale(part, memory as f64 / 100.0));
    let report = || {
        Report::new(ErrorKind::Device, format!("{VARIABLE} is `{text}`, which is not a size"))
            .with_note("write a number of bytes, or a form such as `512MiB`, `1.5GB` or `50%`")
    };
    Ok(at_most(bytes.ok_or_else(report)?, memory))
}

/// The size that an environment variable names, if it is set.
pub fn size_setting(variable: &str) -> Result<Option<usize>> {
    let Some(text) = env::var_os(variable).filter(|text| !text.is_empty()) else { return Ok(None) };
    let text = text.to_string_lossy();
    let report = || {
        Report::new(ErrorKind::Device, format!("{variable} is `{text}`, which is not a size"))
            .with_note("write a number of bytes, or a form such as `64KiB`")
    };
    Ok(Some(at_most(parse_size(&text).ok_or_else(report)?, usize::MAX)))
}

/// The bytes that a text such as `4096`, `256MiB` or `1.5 GB` stands for. `M` alone is `MiB`, and case is ignored.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
    let (prefix, base) = match unit.as_bytes() {
        [] | b"b" => return number.trim().parse().ok().or_else(|| scale(number, 1.0)),
        [prefix] | [prefix, b'i', b'b'] => (prefix, 1024_f64),
        [prefix, b'b'] => (prefix, 1000_f64),
        _ => return None,
    };
    scale(number, base.powi(1 + b"kmgt".iter().position(|known| known == prefix)? as i32))
}

fn scale(number: &str, unit: f64) -> Option<u64> {
    let number = number.trim().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0)?;
    Some((number * unit) as u64)
}

fn at_most(bytes: u64, limit: usize) -> usize {
    usize::try_from(bytes).map_or(limit, |bytes| bytes.min(limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_binary_and_decimal_units() {
        let sizes = ["0", " 4096 ", "12B", "1e6", "2k", "256MiB", "256m", "1.5 GB", "1TiB"].map(parse_size);
        assert_eq!(sizes, [0, 4096, 12, 1_000_000, 2048, 256 << 20, 256 << 20, 1_500_000_000, 1 << 40].map(Some));
        for text in ["", "MiB", "-1", "1 Mb/s", "1xb", "inf", "nan", "1,5G", "５M", "1mib2"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
