//! The stages by which users run and skip parts of a task.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::error::Error;

/// The module of declared services, and the second name of the stage that starts them.
pub(crate) const SERVICE_SETUP: &str = "service_setup";

/// One step of a task. They are declared in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Bootstrap,
    InfrastructureProvisioning,
    SystemSetup,
    WorkloadSetup,
    /// Starts every service of the task. [`Stage::SERVICE_SETUP`] is its general name.
    #[serde(alias = "service_setup")]
    MongodbSetup,
    TestControl,
    Analysis,
    InfrastructureTeardown,
}

impl Stage {
    pub const SERVICE_SETUP: Self = Self::MongodbSetup;

    pub const ALL: [Self; 8] = [
        Self::Bootstrap,
        Self::InfrastructureProvisioning,
        Self::SystemSetup,
        Self::WorkloadSetup,
        Self::MongodbSetup,
        Self::TestControl,
        Self::Analysis,
        Self::InfrastructureTeardown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bootstrap => "bootstrap",
            Self::InfrastructureProvisioning => "infrastructure_provisioning",
            Self::SystemSetup => "system_setup",
            Self::WorkloadSetup => "workload_setup",
            Self::MongodbSetup => "mongodb_setup",
            Self::TestControl => "test_control",
            Self::Analysis => "analysis",
            Self::InfrastructureTeardown => "infrastructure_teardown",
        }
    }

    /// The name to show for the task in `work_dir`, which is `service_setup` if it has that module.
    pub fn name_in(self, work_dir: &Path) -> &'static str {
        let declares_services = || work_dir.join(format!("{SERVICE_SETUP}.yml")).exists();
        match self {
            Self::SERVICE_SETUP if declares_services() => SERVICE_SETUP,
            _ => self.name(),
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Stage {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|stage| stage.name() == name);
        let found = found.or((name == SERVICE_SETUP).then_some(Self::SERVICE_SETUP));
        found.ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::input(format!(
                "`{name}` is not a stage; the stages are {names}, and {SERVICE_SETUP}"
            ))
        })
    }
}
