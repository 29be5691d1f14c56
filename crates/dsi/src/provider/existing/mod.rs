//! The `static` provider: machines that exist already, reached over SSH.

pub(super) mod listing;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use self::listing::{Listing, MODULE};
use super::{Address, Inventory, Kind, Provider, Site, instance_kinds};
use crate::base::error::{Blame, Error, OrBlame, Result};
use crate::config::Config;
use crate::config::instances::{CLIENTS, SERVERS};
use crate::host::Host;
use crate::host::ssh::SshHost;
use crate::provider::context::{Context, absolute};
use crate::provider::host_names::HostNames;

const RETRY_BUSY: Duration = Duration::from_millis(500);

pub(super) struct Static;

#[derive(Serialize, Deserialize)]
struct Details {
    hosts_file: Option<PathBuf>,
}

/// Finds the mistakes in a worker's hosts file before a task does. Connects to nothing.
pub fn check_hosts_file(context: &Context) -> Result<()> {
    let Some(file) = &context.hosts_file else {
        return Ok(());
    };
    let empty = tempfile::tempdir().or_infrastructure("cannot make a temporary directory")?;
    match Listing::read(&context.config(empty.path())?, Some(file))?
        .groups
        .is_empty()
    {
        true => Err(Error::input(format!("{} lists no hosts", file.display()))),
        false => Ok(()),
    }
}

#[async_trait]
impl Provider for Static {
    async fn provision(&self, site: &Site<'_>, inventory: &mut Inventory) -> Result<()> {
        let hosts_file = site.context.hosts_file.as_deref().map(absolute);
        let mut listing = Listing::read(site.config, hosts_file.as_deref())?;
        if let Some(file) = &hosts_file {
            fit(&mut listing, site.config, file)?;
        } else if listing.groups.is_empty() {
            let advice = "static hosts must be listed here, or in a file given with --hosts";
            return Err(site.config.refuse(&format!("{MODULE}.hosts"), advice));
        }
        let names = HostNames::read(site.config)?.filter(|_| listing.tune);
        for (group, entries) in listing.groups {
            let addresses = entries.into_iter().enumerate().map(|(index, entry)| {
                let private_ip = entry.private_ip.unwrap_or_else(|| entry.public_ip.clone());
                let assigned = names
                    .as_ref()
                    .and_then(|names| names.full(&group, index, &private_ip));
                Address {
                    private_hostname: entry
                        .private_hostname
                        .or(assigned)
                        .or(Some(private_ip.clone())),
                    private_ip,
                    public_ip: entry.public_ip,
                }
            });
            inventory.groups.insert(group.clone(), addresses.collect());
        }
        inventory.details = serde_json::to_value(Details { hosts_file })
            .or_infrastructure("cannot record the hosts")?;
        Ok(())
    }

    async fn connect(&self, site: &Site<'_>, inventory: &Inventory) -> Result<Vec<Arc<dyn Host>>> {
        let connected = site
            .context
            .cancel
            .run_until_cancelled(connect(site, inventory))
            .await;
        connected.unwrap_or_else(|| Err(Error::cancelled()))
    }

    /// The cluster has ended its processes by now, and its locks go with its connections.
    async fn teardown(&self, _: &Site<'_>, _: &Inventory) -> Result<()> {
        Ok(())
    }
}

/// Gives a task that counts its hosts in `tfvars` as many of the worker's as it would have made.
fn fit(listing: &mut Listing, config: &Config, file: &Path) -> Result<()> {
    if config.read::<Kind>(&format!("{MODULE}.provider"))? == Kind::Static {
        return Ok(());
    }
    let mut wanted = BTreeMap::<_, usize>::new();
    for (kind, group) in instance_kinds(config)? {
        let count: Option<u32> =
            config.read_opt(&format!("{MODULE}.tfvars.{kind}_instance_count"))?;
        *wanted.entry(group.to_owned()).or_default() += count.unwrap_or(0) as usize;
    }
    if let Some(&count) = wanted.get(SERVERS)
        && !listing.groups.contains_key(SERVERS)
    {
        wanted.remove(SERVERS);
        want_any_servers(&mut wanted, count, listing);
    }
    for (group, count) in wanted {
        let group = group.as_str();
        let mut entries = listing.groups.remove(group).unwrap_or_default();
        if entries.len() < count {
            // This counts as infrastructure, so that a worker with more hosts tries the task.
            return Err(Error::infrastructure(format!(
                "the task needs {count} of `{group}`, and {} lists {}",
                file.display(),
                entries.len()
            )));
        }
        entries.truncate(count);
        listing
            .groups
            .extend((count > 0).then(|| (group.to_owned(), entries)));
    }
    Ok(())
}

/// Takes `count` servers from whichever groups the listing has. Those that it lacks stay wanted.
fn want_any_servers(wanted: &mut BTreeMap<String, usize>, mut count: usize, listing: &Listing) {
    for (group, entries) in listing.groups.iter().filter(|(name, _)| *name != CLIENTS) {
        let taken = wanted.entry(group.clone()).or_default();
        let more = count.min(entries.len().saturating_sub(*taken));
        *taken += more;
        count -= more;
    }
    wanted.insert(SERVERS.to_owned(), count);
}

async fn connect(site: &Site<'_>, inventory: &Inventory) -> Result<Vec<Arc<dyn Host>>> {
    // There are no details if the addresses were written by hand and provisioning was skipped.
    let details: Option<Details> = serde_json::from_value(inventory.details.clone())
        .or_blame(Blame::Input, "the record of the static hosts is damaged")?;
    let recorded = details
        .as_ref()
        .and_then(|details| details.hosts_file.clone());
    let hosts_file = site.context.hosts_file.clone().or(recorded);
    let listing = Listing::read(site.config, hosts_file.as_deref())?;

    let mut hosts = BTreeMap::new();
    for (group, addresses) in &inventory.groups {
        for (index, address) in addresses.iter().enumerate() {
            let login = listing.login(group, index, &address.public_ip)?;
            let key = (login.address.clone(), login.port, login.user.clone());
            let (_, names) = hosts.entry(key).or_insert((login, Vec::new()));
            names.push(format!("{group}.{index}"));
        }
    }
    let logins = hosts.into_values().map(|(login, names)| async {
        let host = SshHost::connect(&names[0], login, inventory.cluster, listing.tune).await?;
        Ok::<_, Error>((host, names))
    });

    // Every cluster takes its locks in the order of the addresses, so no two wait for each other.
    let (since, mut hosts) = (Instant::now(), Vec::<Arc<dyn Host>>::new());
    for (mut host, names) in try_join_all(logins).await? {
        if details.is_some() {
            lock(&mut host, since, listing.wait()).await?;
        }
        for name in names {
            hosts.push(Arc::new(host.renamed(&name)));
        }
    }
    Ok(hosts)
}

async fn lock(host: &mut SshHost, since: Instant, limit: Duration) -> Result<()> {
    let mut announced = false;
    while let Err(owner) = host.lock().await? {
        let busy = format!("{} is in use by {owner}", host.name());
        if since.elapsed() >= limit {
            return Err(Error::infrastructure(format!(
                "{busy}; gave up after {limit:.0?}"
            )));
        }
        if !std::mem::replace(&mut announced, true) {
            tracing::warn!("{busy}; waiting for it");
        }
        tokio::time::sleep(RETRY_BUSY).await;
    }
    Ok(())
}
