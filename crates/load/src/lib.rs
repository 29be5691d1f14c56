//! A YCSB-style MongoDB workload: YCSB's property names, keys and report, with no Java.

mod client;
mod error;
mod keys;
mod measure;
mod properties;
mod requests;
mod runner;
mod workload;

pub use error::{ConnectError, InputError};
pub use measure::{Report, Status};
pub use properties::Properties;
pub use runner::{Benchmark, Ending};
pub use workload::{Phase, Workload};
