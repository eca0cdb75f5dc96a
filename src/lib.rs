pub mod manifest;
pub mod model;
pub mod object;
