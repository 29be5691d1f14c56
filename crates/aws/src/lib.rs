//! AWS for perflane: clusters on EC2, their reaper, workers in an Auto Scaling group, and spot
//! notices.
//!
//! Only the module `sdk` needs the AWS SDK, and it decides nothing. All else is written against
//! the traits of `api`, and compiles and is tested without it.

#[cfg_attr(not(feature = "sdk"), allow(dead_code))]
mod api;
mod cloud;
mod ec2;
mod fault;
mod group;
mod metadata;
mod reaper;
#[cfg(feature = "sdk")]
mod sdk;
mod tags;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use perflane_dsi::Provider;
use perflane_fleet::instances::Launcher;

use self::cloud::account;
pub use self::cloud::{Cloud, NotBuiltIn};
pub use self::metadata::{Metadata, MetadataError};
pub use self::reaper::{Found, Reason, Sweep};

pub fn available() -> Result<(), NotBuiltIn> {
    account().map(drop)
}

/// The workers of an Auto Scaling group.
pub fn worker_group(name: &str) -> Result<Arc<dyn Launcher>, NotBuiltIn> {
    Ok(Arc::new(group::WorkerGroup::new(account()?, name)))
}

impl Cloud {
    pub fn provider(self) -> Arc<dyn Provider> {
        Arc::new(ec2::Ec2Provider::new(self))
    }
}
