//! Sources and sinks on SQL servers, over one driver for each system.

pub(crate) mod driver;
