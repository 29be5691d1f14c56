//! The AWS account that this process uses, and one fleet's part of it.

use std::sync::Arc;

use perflane_fleet::Fleet;

use crate::api::Account;

#[derive(Debug, thiserror::Error)]
#[error(
    "this perflane was built without AWS; install the .deb, \
     or repeat your `cargo install` with --features aws"
)]
pub struct NotBuiltIn;

/// Reads no setting and makes no call until it is first used.
pub(crate) fn account() -> Result<Arc<dyn Account>, NotBuiltIn> {
    #[cfg(feature = "sdk")]
    return Ok(Arc::new(crate::sdk::Sdk::default()));
    #[cfg(not(feature = "sdk"))]
    Err(NotBuiltIn)
}

/// One fleet's clusters on EC2.
#[derive(Clone)]
pub struct Cloud {
    pub(crate) account: Arc<dyn Account>,
    pub(crate) namespace: String,
    pub(crate) fleet: Option<Fleet>,
}

impl Cloud {
    /// Without a `fleet`, the reaper cannot check a cluster's owner, and goes by its time limit.
    pub fn new(namespace: &str, fleet: Option<Fleet>) -> Result<Self, NotBuiltIn> {
        Ok(Self {
            account: account()?,
            namespace: namespace.to_owned(),
            fleet,
        })
    }
}
