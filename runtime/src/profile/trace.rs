//! Chrome's trace format: a device is a process, a queue is a thread, and times are in microseconds.

use std::{
    fmt::{self, Display, Write as _},
    io::{self, Write},
    time::Duration,
};

use super::{Timeline, bandwidth};
use crate::engine::Engine;

pub fn write(file: &mut dyn Write, devices: &[Timeline]) -> io::Result<()> {
    let mut separator = "";
    write!(file, r#"{{"displayTimeUnit": "ns", "traceEvents": ["#)?;
    let mut event = |fields: fmt::Arguments| write!(file, "{}\n{{{fields}}}", std::mem::replace(&mut separator, ","));
    for (process, timeline) in (1..).zip(devices) {
        let device = Text(&timeline.device);
        event(format_args!(r#""ph": "M", "name": "process_name", "pid": {process}, "args": {{"name": {device}}}"#))?;
        // A thread's number is unique in the whole trace, and is no process's.
        for ((thread, queue), spans) in (1000 * process + 1..).zip(Engine::QUEUES).zip(&timeline.queues) {
            let place = format!(r#""pid": {process}, "tid": {thread}"#);
            event(format_args!(r#""ph": "M", "name": "thread_name", {place}, "args": {{"name": "{queue}"}}"#))?;
            for span in spans {
                let (name, lines) = (Text(span.name()), span.lines().join("\n"));
                let (start, time, bytes) = (microseconds(span.start), microseconds(span.time), span.subject.bytes);
                let rate = bandwidth(bytes as u64, span.time) / 1e9;
                let details = format!(r#"{{"bytes": {bytes}, "GB/s": {rate:.2}, "source": {}}}"#, Text(&lines));
                event(format_args!(
                    r#""ph": "X", "name": {name}, {place}, "ts": {start}, "dur": {time}, "args": {details}"#
                ))?;
            }
        }
    }
    writeln!(file, "\n]}}")
}

fn microseconds(time: Duration) -> String {
    format!("{}.{:03}", time.as_micros(), time.as_nanos() % 1000)
}

/// Any text as a string of JSON.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_char('"')?;
        for c in self.0.chars() {
            if c.is_control() || matches!(c, '"' | '\\') { write!(f, "\\u{:04x}", c as u32) } else { f.write_char(c) }?;
        }
        f.write_char('"')
    }
}
