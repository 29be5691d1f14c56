//! The files that people write or ship: build files, `lanes.yml` and bundles.

pub mod build_file;
pub mod bundle;
pub mod lanes;
pub mod notify;
pub(crate) mod retention;
pub mod scenario;
