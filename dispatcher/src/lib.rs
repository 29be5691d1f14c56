//! The perflane dispatcher: intake, the HTTP API, and the loop around the scheduler.

pub mod api;
mod archive;
pub mod bisection;
mod bisector;
pub mod damage;
pub mod deliveries;
mod dispatcher;
mod error;
pub mod explain;
pub mod intake;
mod lanes_watch;
mod leader;
mod memory;
mod notify;
mod scaling;
mod secrets;
mod signature;
#[cfg(test)]
#[path = "../../tests/e2e/skip.rs"]
mod skip;
mod spans;
pub mod trends;
pub mod views;
mod webhooks;

pub use dispatcher::Dispatcher;
pub use error::Error;
pub use lanes_watch::{read_lanes, watch_lanes};
#[doc(hidden)]
pub use leader::Reaper as Patrol;
pub use leader::{Duties, Reaper, lead};
pub use scaling::Launchers;
pub use secrets::WebhookSecrets;
#[doc(hidden)]
pub use secrets::WebhookSecrets as HookSecrets;
