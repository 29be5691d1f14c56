//! AWS for perflane: clusters on EC2, their reaper, workers in an Auto Scaling group, and spot
//! notices.
//!
//! Only the module `sdk` needs the AWS SDK, and it decides nothing. All else is written against
//! the traits of `api`, and compiles and is tested without it.

#[cfg_attr(not(feature = "sdk"), allow(dead_code))]
mod api;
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
use perflane_fleet::Fleet;
use perflane_fleet::machines::Launcher;

use self::api::Account;
pub use self::metadata::{Metadata, MetadataError};
pub use self::reaper::{Found, Reason, Sweep};

#[derive(Debug, thiserror::Error)]
#[error(
    "this perflane was built without AWS; install the .deb, \
     or repeat your `cargo install` with --features aws"
)]
pub struct NotBuiltIn;

/// Reads no setting and makes no call until it is first used.
fn account() -> Result<Arc<dyn Account>, NotBuiltIn> {
    #[cfg(feature = "sdk")]
    return Ok(Arc::new(sdk::Sdk::default()));
    #[cfg(not(feature = "sdk"))]
    Err(NotBuiltIn)
}

pub fn available() -> Result<(), NotBuiltIn> {
    account().map(drop)
}

/// The workers of an Auto Scaling group.
pub fn worker_group(name: &str) -> Result<Arc<dyn Launcher>, NotBuiltIn> {
    Ok(Arc::new(group::WorkerGroup::new(account()?, name)))
}

/// One fleet's clusters on EC2.
#[derive(Clone)]
pub struct Cloud {
    account: Arc<dyn Account>,
    namespace: String,
    fleet: Option<Fleet>,
}

impl Cloud {
    /// Without a `fleet`, clusters have no owner that a reaper could ask after, only a time limit.
    pub fn new(namespace: &str, fleet: Option<Fleet>) -> Result<Self, NotBuiltIn> {
        Ok(Self {
            account: account()?,
            namespace: namespace.to_owned(),
            fleet,
        })
    }

    pub fn provider(self) -> Arc<dyn Provider> {
        Arc::new(ec2::Ec2Provider::new(self))
    }
}
