//! The file formats that perflane reads and writes.

pub mod duration;
mod error;
pub mod text;
pub mod yaml;

pub use error::{Error, did_you_mean};
