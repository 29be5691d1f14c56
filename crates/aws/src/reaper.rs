//! Removes the clusters that nobody will tear down. It goes by tags, so it needs no help from
//! whoever made them.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::fmt;
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::Timestamp;
use perflane_fleet::clusters::Intent;
use perflane_fleet::{Error, Fleet};
use perflane_scheduler::WorkerId;
use serde::Serialize;
use tokio::time::sleep;

use crate::api::Resource;
use crate::cloud::Cloud;
use crate::ec2::remove;
use crate::tags;

/// Besides whenever a worker is lost with a cluster.
const SWEEP_EVERY: Duration = Duration::from_secs(5 * 60);
/// What takes longer is left to the next sweep.
const REMOVE_WITHIN: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    OwnerGone,
    /// Its worker has begun a teardown, which may have failed or missed something.
    Released,
    Expired,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OwnerGone => "its worker is gone",
            Self::Released => "its worker has let it go",
            Self::Expired => "its time is up",
        })
    }
}

/// A cluster of the fleet, and what became of it.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Found {
    pub cluster: String,
    pub region: String,
    pub owner: String,
    pub resources: Vec<String>,
    /// None for a cluster that is kept.
    pub reason: Option<Reason>,
    pub removed: bool,
}

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Sweep {
    pub clusters: Vec<Found>,
    pub errors: Vec<String>,
}

/// What the fleet's store says of clusters and their workers.
#[derive(Default)]
struct Owners {
    store: Option<String>,
    intents: BTreeMap<String, Intent>,
    gone: HashSet<WorkerId>,
}

async fn lock_ttl(fleet: &Fleet) -> Result<Duration, Error> {
    let settings = fleet.lanes().await?.map(|lanes| lanes.settings.workers);
    Ok(settings.unwrap_or_default().lock_ttl)
}

impl Owners {
    async fn read(fleet: &Fleet) -> Result<Self, Error> {
        let intents = fleet.intents().await?;
        let owners = intents.values().map(|intent| intent.worker.clone());
        let mut gone = fleet.lapsed(owners.collect()).await?;
        // After an outage of the store, live workers need a moment to retake their locks.
        if !gone.is_empty()
            && fleet.store().is_shared()
            && fleet.workers().await?.iter().any(|w| gone.contains(&w.id))
        {
            sleep(lock_ttl(fleet).await?).await;
            gone = fleet.lapsed(gone).await?;
        }
        Ok(Self {
            store: Some(fleet.identity().await?),
            intents,
            gone: gone.into_iter().collect(),
        })
    }

    fn judge(&self, cluster: &str, resources: &[Resource]) -> Option<Reason> {
        let is_ours = |found: &Resource| found.tags.get(tags::STORE) == self.store.as_ref();
        if self.store.is_some() && resources.iter().all(is_ours) {
            match self.intents.get(cluster) {
                None => return Some(Reason::Released),
                Some(intent) if self.gone.contains(&intent.worker) => {
                    return Some(Reason::OwnerGone);
                }
                Some(_) => {}
            }
        }
        // Putting off the expiry of any one resource, or removing its tag, keeps the whole cluster.
        let now = Timestamp::now();
        let is_over = |found: &Resource| tags::expiry(&found.tags).is_some_and(|at| at < now);
        resources.iter().all(is_over).then_some(Reason::Expired)
    }
}

impl Cloud {
    /// Where the fleet has launched, and the region of the environment.
    pub async fn regions(&self) -> Result<Vec<String>, Error> {
        let mut regions = Vec::from_iter(self.account.home_region().await);
        if let Some(fleet) = &self.fleet {
            regions.extend(fleet.regions().await?);
        }
        regions.sort();
        regions.dedup();
        Ok(regions)
    }

    pub async fn reap(&self, regions: &[String], dry_run: bool) -> Result<Sweep, Error> {
        let (mut sweep, mut clusters) = (Sweep::default(), BTreeMap::<_, Vec<_>>::new());
        for region in regions {
            let ec2 = self.account.ec2(region).await;
            match remove::list(&*ec2, (tags::FLEET, &self.namespace)).await {
                Ok(resources) => resources.into_iter().for_each(|found| {
                    if let Some(cluster) = found.tags.get(tags::CLUSTER).cloned() {
                        clusters
                            .entry((region.clone(), cluster))
                            .or_default()
                            .push(found);
                    }
                }),
                Err(fault) => sweep.errors.push(format!("{region}: {fault}")),
            }
        }
        // Read after the listing: an intent is stored first, so none that is listed is missed.
        let owners = match &self.fleet {
            Some(fleet) => Owners::read(fleet).await?,
            None => Owners::default(),
        };
        let mut removals = Vec::new();
        for ((region, cluster), resources) in clusters {
            let owner = resources.iter().find_map(|r| r.tags.get(tags::RUNNER));
            let found = Found {
                owner: owner.cloned().unwrap_or_default(),
                resources: resources.iter().map(|found| found.id.clone()).collect(),
                reason: owners.judge(&cluster, &resources),
                removed: false,
                cluster,
                region,
            };
            removals.push(self.settle(found, resources, dry_run));
        }
        for (found, error) in join_all(removals).await {
            sweep.clusters.push(found);
            sweep.errors.extend(error);
        }
        if let Some(fleet) = self.fleet.as_ref().filter(|_| !dry_run) {
            for (cluster, intent) in &owners.intents {
                if owners.gone.contains(&intent.worker) && regions.contains(&intent.region) {
                    fleet.drop_intent(cluster).await?;
                }
            }
        }
        Ok(sweep)
    }

    async fn settle(
        &self,
        mut found: Found,
        resources: Vec<Resource>,
        dry_run: bool,
    ) -> (Found, Option<String>) {
        if dry_run || found.reason.is_none() {
            return (found, None);
        }
        let ec2 = self.account.ec2(&found.region).await;
        let removed = remove::remove(&*ec2, &resources, false, REMOVE_WITHIN).await;
        found.removed = removed.is_ok();
        let error = removed
            .err()
            .map(|fault| format!("cluster {}: {fault}", found.cluster));
        (found, error)
    }

    /// The leader's reaper. It makes no call to AWS for a fleet that has never launched anything.
    pub async fn patrol(self) -> Infallible {
        let Some(fleet) = &self.fleet else {
            return std::future::pending().await;
        };
        let mut swept = None;
        loop {
            if let Err(error) = self.round(fleet, &mut swept).await {
                tracing::warn!("reaper: {error}");
            }
            sleep(
                lock_ttl(fleet)
                    .await
                    .unwrap_or(SWEEP_EVERY)
                    .min(SWEEP_EVERY),
            )
            .await;
        }
    }

    async fn round(&self, fleet: &Fleet, swept: &mut Option<Instant>) -> Result<(), Error> {
        let owners = fleet.intents().await?.into_values().map(|i| i.worker);
        let all_live = fleet.lapsed(owners.collect()).await?.is_empty();
        if all_live && swept.is_some_and(|at| at.elapsed() < SWEEP_EVERY) {
            return Ok(());
        }
        *swept = None;
        let sweep = self.reap(&fleet.regions().await?, false).await?;
        for found in sweep.clusters.iter().filter(|found| found.removed) {
            if let Some(reason) = found.reason {
                tracing::warn!(
                    "reaped cluster {} of {}, as {reason}",
                    found.cluster,
                    found.owner
                );
            }
        }
        for error in &sweep.errors {
            tracing::warn!("reaper: {error}; trying again");
        }
        *swept = sweep.errors.is_empty().then(Instant::now);
        Ok(())
    }
}
