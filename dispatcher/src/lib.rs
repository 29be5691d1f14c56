//! The perflane dispatcher: intake, the HTTP API, and the loop around the scheduler.

pub mod api;
pub mod deliveries;
mod error;
mod hooks;
pub mod intake;
mod lanes_watch;
mod leader;
mod notify;
mod scaling;
mod signature;
pub mod trends;
pub mod views;

use perflane_dsi::library::Library;
use perflane_fleet::Fleet;
use perflane_fleet::artifacts::Artifacts;

pub use error::Error;
pub use hooks::HookSecrets;
pub use lanes_watch::{read_lanes, watch_lanes};
pub use leader::{Duties, Patrol, lead};
pub use scaling::Launchers;

/// What every dispatcher can do, leader or not: take builds in and answer for them.
#[derive(Clone)]
pub struct Dispatcher {
    fleet: Fleet,
    artifacts: Artifacts,
    library: Library,
    hook_secrets: HookSecrets,
    spans: views::SpanCache,
}

impl Dispatcher {
    pub fn new(fleet: Fleet, artifacts: Artifacts, library: Library) -> Self {
        Self {
            fleet,
            artifacts,
            library,
            hook_secrets: HookSecrets::default(),
            spans: Default::default(),
        }
    }

    pub fn with_hook_secrets(mut self, secrets: HookSecrets) -> Self {
        self.hook_secrets = secrets;
        self
    }

    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    pub fn artifacts(&self) -> &Artifacts {
        &self.artifacts
    }
}
