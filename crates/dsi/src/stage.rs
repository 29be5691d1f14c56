use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;

/// One step of a task. They are declared in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Bootstrap,
    InfrastructureProvisioning,
    SystemSetup,
    WorkloadSetup,
    MongodbSetup,
    TestControl,
    Analysis,
    InfrastructureTeardown,
}

impl Stage {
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
        found.ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::input(format!("`{name}` is not a stage; the stages are {names}"))
        })
    }
}
