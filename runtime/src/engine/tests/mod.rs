//! Tests that need a driver which can be made to fail, or which seems to have a memory of its own.
