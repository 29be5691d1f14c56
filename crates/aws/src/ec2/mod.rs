//! The `ec2` provider: a cluster's instances and network, from DSI's `tfvars`.

mod boot;
pub(crate) mod keys;
pub(crate) mod launch;
pub(crate) mod remove;
pub(crate) mod spec;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use jiff::Timestamp;
use perflane_dsi::host::Host;
use perflane_dsi::provider::{Access, Address, Inventory, Site};
use perflane_dsi::{Blame, Error, ErrorKind, Provider, Result};
use perflane_fleet::clusters::Intent;
use perflane_scheduler::WorkerId;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use self::keys::Login;
use self::launch::Maker;
use self::spec::{HostKeys, Settings, Spec};
use crate::api::{Ec2, Resource, Step, Tags};
use crate::cloud::Cloud;
use crate::fault::Patience;
use crate::tags;

/// How long AWS says that a new resource may stay unknown to other calls.
const SETTLES_WITHIN: Duration = Duration::from_secs(5 * 60);
/// A store that is away must not hold up a teardown.
const STORE_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Ec2Provider {
    cloud: Cloud,
    /// What keeps each cluster of this process from expiring.
    renewals: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
}

/// What `cluster.json` keeps.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Details {
    /// None if provisioning ended before its first call.
    region: Option<String>,
    /// When provisioning last made something.
    made_at: Timestamp,
    own_key: Option<PathBuf>,
    pub(crate) made: Vec<Resource>,
    pub(crate) hosts: Vec<Launched>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Launched {
    group: String,
    instance: String,
    instance_type: String,
    pub(crate) image: String,
    host_key: Option<String>,
}

impl Details {
    /// A process that was killed while it provisioned has left only the cluster's id.
    fn read(site: &Site<'_>, inventory: &Inventory) -> Result<Self> {
        let saved: Option<Self> =
            serde_json::from_value(inventory.details.clone()).map_err(|cause| {
                Error::input(format!("the record of the hosts is damaged: {cause}"))
            })?;
        match saved {
            Some(details) => Ok(details),
            None => Ok(Self {
                region: Some(spec::read(site.config, "tfvars.region")?),
                own_key: Some(own_key(site, inventory)),
                ..Self::default()
            }),
        }
    }

    fn age(&self) -> Duration {
        let age = Timestamp::now().duration_since(self.made_at);
        age.try_into().unwrap_or_default()
    }
}

/// It lies outside the work directory, which is archived.
fn own_key(site: &Site<'_>, inventory: &Inventory) -> PathBuf {
    let file = site.context.cache_dir.join("keys").join(inventory.id());
    std::path::absolute(&file).unwrap_or(file)
}

impl Ec2Provider {
    pub(crate) fn new(cloud: Cloud) -> Self {
        let renewals = Mutex::default();
        Self { cloud, renewals }
    }

    fn renewals(&self) -> MutexGuard<'_, HashMap<String, AbortOnDropHandle<()>>> {
        self.renewals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells the fleet what is about to be made, and gives the tags that will lead to it.
    async fn declare(&self, site: &Site<'_>, spec: &Spec, cluster: &str) -> Result<Tags> {
        let (mut all, owner) = (spec.tags.clone(), &site.context.owner);
        all.extend([
            (tags::FLEET.to_owned(), self.cloud.namespace.clone()),
            (tags::CLUSTER.to_owned(), cluster.to_owned()),
            (tags::RUNNER.to_owned(), owner.clone()),
            tags::expiry_after(spec.lifetime),
        ]);
        if let Some(fleet) = &self.cloud.fleet {
            let intent = Intent {
                worker: WorkerId(owner.clone()),
                region: spec.region.clone(),
            };
            let recorded = fleet.record_intent(cluster, &intent).await;
            recorded.map_err(Error::infrastructure)?;
            let identity = fleet.identity().await.map_err(Error::infrastructure)?;
            all.insert(tags::STORE.to_owned(), identity);
        }
        Ok(all)
    }

    async fn make(
        &self,
        site: &Site<'_>,
        inventory: &mut Inventory,
        details: &mut Details,
    ) -> Result<()> {
        let (spec, cluster) = (Spec::read(site.config)?, inventory.id());
        let login = Login::choose(site.config, own_key(site, inventory))?;
        details.own_key.clone_from(&login.own_key);
        let tags = self.declare(site, &spec, &cluster).await?;
        let ec2 = self.cloud.account.ec2(&spec.region).await;
        details.region = Some(spec.region.clone());
        let maker = Maker {
            ec2: &*ec2,
            spec: &spec,
            cluster: &cluster,
            tags,
            login: &login,
            cancel: &site.context.cancel,
        };
        let made = maker.make(details).await;
        details.made_at = Timestamp::now();
        made?;
        if site.supervised {
            let ids = details.hosts.iter().map(|host| host.instance.clone());
            let renew = renew(Arc::clone(&ec2), ids.collect(), spec.lifetime);
            let renewal = AbortOnDropHandle::new(tokio::spawn(renew));
            self.renewals().insert(cluster, renewal);
        }
        await_boot(&*ec2, site, &spec.settings, inventory, details).await
    }
}

async fn await_boot(
    ec2: &dyn Ec2,
    site: &Site<'_>,
    settings: &Settings,
    inventory: &mut Inventory,
    details: &mut Details,
) -> Result<()> {
    let patience = Patience {
        limit: Duration::from_millis(settings.ready_wait_ms),
        cancel: &site.context.cancel,
    };
    // They boot together, so asking after one at a time loses nothing and spares the rate limit.
    for host in &mut details.hosts {
        let addresses = boot::addresses(ec2, &host.instance, settings.connect_to, patience);
        let (private_ip, public_ip) = addresses.await?;
        if settings.host_keys == HostKeys::Console {
            host.host_key = Some(boot::host_key(ec2, &host.instance, patience).await?);
        }
        let group = inventory.groups.entry(host.group.clone()).or_default();
        let name = site.host_name(&host.group, group.len(), &private_ip)?;
        let name = name.filter(|_| settings.tune);
        group.push(Address {
            private_hostname: name.or_else(|| Some(private_ip.clone())),
            private_ip,
            public_ip,
        });
    }
    Ok(())
}

/// A cluster may serve for longer than its lifetime, which runs out only once nobody renews it.
async fn renew(ec2: Arc<dyn Ec2>, instances: Vec<String>, lifetime: Duration) {
    loop {
        sleep(lifetime / 4).await;
        let (ids, tags) = (&instances, &Tags::from([tags::expiry_after(lifetime)]));
        if let Err(fault) = ec2.apply(&Step::Tag { ids, tags }).await {
            tracing::warn!("cannot put off the cluster's expiry: {fault}");
        }
    }
}

/// Tries again while the host may be booting, unless it has shown the wrong key.
async fn log_in(
    site: &Site<'_>,
    inventory: &Inventory,
    (name, address): (String, &Address),
    access: Access,
    limit: Duration,
) -> Result<Arc<dyn Host>> {
    let cancel = &site.context.cancel;
    let mut pauses = Patience { limit, cancel }.pauses();
    let may_pass = |error: &Error| {
        error.blame() == Blame::Infrastructure && error.kind() != ErrorKind::HostKey
    };
    loop {
        match site
            .log_in(inventory, &name, &address.public_ip, &access)
            .await
        {
            Err(error) if may_pass(&error) && pauses.next().await => {}
            outcome => return outcome,
        }
    }
}

#[async_trait]
impl Provider for Ec2Provider {
    async fn provision(&self, site: &Site<'_>, inventory: &mut Inventory) -> Result<()> {
        let mut details = Details::default();
        let made = self.make(site, inventory, &mut details).await;
        inventory.details = serde_json::to_value(details).map_err(Error::infrastructure)?;
        match site.context.cancel.is_cancelled() {
            true => Err(Error::cancelled()),
            false => made,
        }
    }

    async fn connect(&self, site: &Site<'_>, inventory: &Inventory) -> Result<Vec<Arc<dyn Host>>> {
        let details = Details::read(site, inventory)?;
        let settings: Settings = spec::read(site.config, "ec2")?;
        let limit = Duration::from_millis(settings.ready_wait_ms).saturating_sub(details.age());
        let mut logins = Vec::new();
        for (group, addresses) in &inventory.groups {
            let launched = details.hosts.iter().filter(|host| host.group == *group);
            for (index, (address, host)) in addresses.iter().zip(launched).enumerate() {
                let access = Access {
                    key_file: details.own_key.clone(),
                    host_key: host.host_key.clone(),
                    may_tune: settings.tune,
                };
                let host = (format!("{group}.{index}"), address);
                logins.push(log_in(site, inventory, host, access, limit));
            }
        }
        let hosts = site
            .context
            .cancel
            .run_until_cancelled(try_join_all(logins));
        hosts.await.unwrap_or_else(|| Err(Error::cancelled()))
    }

    async fn teardown(&self, site: &Site<'_>, inventory: &Inventory) -> Result<()> {
        let (details, cluster) = (Details::read(site, inventory)?, inventory.id());
        self.renewals().remove(&cluster);
        // First, so that the reaper takes over however this ends.
        if let Some(fleet) = &self.cloud.fleet {
            let _ = timeout(STORE_PATIENCE, fleet.drop_intent(&cluster)).await;
        }
        if let Some(region) = &details.region {
            let ec2 = self.cloud.account.ec2(region).await;
            let young = details.age() < SETTLES_WITHIN;
            // The caller sets the limit.
            remove::cluster(&*ec2, &cluster, &details.made, young, Duration::MAX).await?;
        }
        if let Some(file) = &details.own_key {
            let _ = std::fs::remove_file(file);
        }
        Ok(())
    }
}
