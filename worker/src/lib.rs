//! The perflane worker: holds its lock, takes a job, runs it, reports, and retires when idle.

mod error;
mod health;
mod heartbeat;
mod job;
mod live_logs;
mod main_loop;
mod runner;
mod signals;
mod stages;

pub use error::Error;
pub use main_loop::{Departure, Worker};
#[doc(hidden)]
pub use runner::UnitProgress as Glimpse;
pub use runner::{Assignment, Outcome, Runner, Shortage, UnitProgress, Warmth};
pub use signals::Signals;
pub use stages::StageRunner;
