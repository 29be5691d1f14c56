//! Where hosts come from.

pub(crate) mod context;
mod existing;
pub(crate) mod host_names;
mod launched;
pub(crate) mod local;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::existing::check_hosts_file;
pub use self::launched::Access;
use crate::base::error::{Error, Result};
pub use crate::base::released::KINDS;
use crate::config::Config;
pub use crate::config::instances::instance_kinds;
use crate::host::Host;
use crate::host::process::FamilyId;
use crate::provider::context::Context;

/// Makes, reaches and removes the hosts of a cluster.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Makes the hosts and fills in `inventory`. After a failure or a cancellation,
    /// [`Provider::teardown`] is called with what was filled in so far.
    async fn provision(&self, site: &Site<'_>, inventory: &mut Inventory) -> Result<()>;

    /// A host for each of [`Inventory::hosts`], under the name given there. Stages that are run
    /// by hand each call this anew.
    async fn connect(&self, site: &Site<'_>, inventory: &Inventory) -> Result<Vec<Arc<dyn Host>>>;

    /// Removes what was made. Doing so twice is harmless.
    async fn teardown(&self, site: &Site<'_>, inventory: &Inventory) -> Result<()>;
}

/// What a provider may consult.
#[non_exhaustive]
pub struct Site<'a> {
    /// Its directory may be gone by the time of teardown.
    pub config: &'a Config,
    pub context: &'a Context,
    /// Whether the cluster is meant to end with this process.
    pub supervised: bool,
}

/// One entry of `infrastructure_provisioning.out.<group>`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub private_hostname: Option<String>,
    #[serde(default)]
    pub private_ip: String,
    pub public_ip: String,
}

/// All that is needed to find a cluster again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inventory {
    pub(crate) cluster: FamilyId,
    pub groups: BTreeMap<String, Vec<Address>>,
    /// The provider's own notes. They are saved in the work directory, so they hold no secret.
    pub details: serde_json::Value,
}

impl Inventory {
    pub(crate) fn new() -> Self {
        Self {
            cluster: FamilyId::random(),
            groups: BTreeMap::new(),
            details: serde_json::Value::Null,
        }
    }

    /// Twelve random digits that name this cluster.
    pub fn id(&self) -> String {
        self.cluster.to_string()
    }

    /// The name, group and address of every host.
    pub fn hosts(&self) -> impl Iterator<Item = (String, &str, &Address)> {
        self.groups.iter().flat_map(|(group, addresses)| {
            let indexed = addresses.iter().enumerate();
            indexed
                .map(move |(index, address)| (format!("{group}.{index}"), group.as_str(), address))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Local,
    Static,
    Ec2,
}

impl Kind {
    pub(crate) fn wanted(config: &Config, context: &Context) -> Result<Self> {
        let has_hosts = context.hosts_file.is_some();
        let prefers_them = || config.flag("infrastructure_provisioning.local.prefer_hosts_file");
        Ok(match config.read("infrastructure_provisioning.provider")? {
            Self::Ec2 if has_hosts => Self::Static,
            Self::Local if has_hosts && prefers_them()? => Self::Static,
            kind => kind,
        })
    }

    pub(crate) fn provider(self, context: &Context) -> Result<Arc<dyn Provider>> {
        match self {
            Self::Local => Ok(Arc::new(local::Local)),
            Self::Static => Ok(Arc::new(existing::Static)),
            Self::Ec2 => context.cloud.clone().ok_or_else(|| {
                Error::input(
                    "the task needs EC2, and this perflane was built without it. Build it with `--features aws`, \
                     or set infrastructure_provisioning.provider to `local` or `static`",
                )
            }),
        }
    }
}
