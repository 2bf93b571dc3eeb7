//! Errors as bytes, so that one which a cluster's node meets quotes the user's line wherever it is shown.

use std::io;

use super::{Error, ErrorKind, Report, Result};
use crate::file::{Field, Reader, Writer};

crate::records! {
    Report { kind, message, labels, notes }
}

crate::variants! {
    ErrorKind { "trace" Trace, "fault" Fault, "out of memory" OutOfMemory, "device" Device, "io" Io, }
}

impl<T: Field> Field for Result<T> {
    fn write(&self, writer: &mut Writer) -> io::Result<()> {
        self.is_ok().write(writer)?;
        match self {
            Ok(value) => value.write(writer),
            Err(Error(report)) => report.write(writer),
        }
    }

    fn read(reader: &mut Reader) -> io::Result<Self> {
        if reader.get()? {
            return reader.get().map(Ok);
        }
        let mut report: Report = reader.get()?;
        report.labels.iter_mut().for_each(|(site, _)| *site = site.returned());
        Ok(Err(report.into()))
    }
}
