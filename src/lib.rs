pub mod cluster;
pub mod manifest;
pub mod metrics;
pub mod model;
pub mod object;
pub mod sandbox;
pub mod store;
