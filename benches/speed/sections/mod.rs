//! The sections of the benchmark. Each prints its own tables.

pub mod drift;
pub mod fleet;
pub mod growth;
pub mod hooks;
pub mod kubectl;
pub mod latency;
pub mod operations;
pub mod peers;
pub mod routes;
pub mod size;
pub mod soak;
