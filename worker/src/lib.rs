//! The perflane worker: holds its lock, takes a job, runs it, reports, and retires when idle.

mod health;
mod job;
mod life;
mod lookout;
mod recent;
mod runner;
mod signals;
mod stages;

pub use life::{Departure, Error, Worker};
pub use runner::{Assignment, Glimpse, Outcome, Runner, Warmth};
pub use signals::Signals;
pub use stages::StageRunner;
