//! What a provider outside this crate needs in order to reach the machines that it has launched.

use std::path::PathBuf;
use std::sync::Arc;

use russh::keys::PublicKey;

use super::existing::listing::Listing;
use super::{Inventory, Site};
use crate::base::error::{OrBlame, Result};
use crate::host::Host;
use crate::host::ssh::{SshHost, Trust};
use crate::provider::host_names::HostNames;

/// How logging in to one machine differs from `infrastructure_provisioning.ssh`.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub key_file: Option<PathBuf>,
    /// As OpenSSH writes it. Without one, `known_hosts` decides.
    pub host_key: Option<String>,
    pub may_tune: bool,
}

impl Site<'_> {
    /// Logs in to `address`, which is the host `name` of `inventory`. Tries once.
    pub async fn log_in(
        &self,
        inventory: &Inventory,
        name: &str,
        address: &str,
        access: &Access,
    ) -> Result<Arc<dyn Host>> {
        let mut login = Listing::read(self.config, None)?.login("", 0, address)?;
        if let Some(file) = &access.key_file {
            login.key_files = vec![file.clone()];
        }
        if let Some(key) = &access.host_key {
            let key = PublicKey::from_openssh(key);
            login.trust = Trust::Key(key.or_infrastructure(format!("the host key of {name}"))?);
        }
        let host = SshHost::connect(name, login, inventory.cluster, access.may_tune).await?;
        Ok(Arc::new(host))
    }

    /// The name that `system_setup` will put in `/etc/hosts` for one of its hosts, if any.
    pub fn host_name(&self, group: &str, index: usize, private_ip: &str) -> Result<Option<String>> {
        let names = HostNames::read(self.config)?;
        Ok(names.and_then(|names| names.full(group, index, private_ip)))
    }
}
