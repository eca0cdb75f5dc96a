//! From bytes to the request that is sent for each object. There is no I/O here: schemas and live
//! objects are passed in.

mod archive;
mod document;
mod finding;
mod json;
mod limits;
mod locate;
pub mod quirks;
mod read;
mod scalar;
mod schema;
mod update;
mod yaml;

pub use archive::{KUSTOMIZATION_FILES, is_manifest_file};
pub use document::{Document, Hook, is_protected};
pub use finding::{Finding, Flaw};
pub use limits::Limits;
pub use read::{Submission, plain_values, read};
pub use schema::{Crd, Schema, nearest};
pub use update::{abandoned, keep_live, put_body, undeclared, wanted};
