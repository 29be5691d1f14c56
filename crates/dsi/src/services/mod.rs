//! The servers that a task can deploy. A server that YAML can describe needs nothing here.

mod declared;
pub(crate) mod mongodb;

use std::sync::Arc;

use crate::config::Config;
use crate::reports::evidence::ServiceChecks;
use crate::runtime::service::{Service, Services};

/// Every service, in the order in which they start, so that a declared one can use MongoDB.
pub(crate) fn all() -> Services {
    Services::new([
        Arc::new(mongodb::MongoDb::default()) as Arc<dyn Service>,
        Arc::new(declared::Declared::default()),
    ])
}

/// The checks of the task's services. They are not part of [`Service`], so that a program that only
/// analyses reports links no database driver.
pub(crate) fn checks(config: &Config) -> Vec<ServiceChecks> {
    let mongodb: ServiceChecks = mongodb::checks::run;
    Vec::from_iter(mongodb::is_wanted(config).then_some(mongodb))
}
