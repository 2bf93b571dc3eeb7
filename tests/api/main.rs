//! Tests of the public API, in one binary so that they link once and share built programs.

mod support;
