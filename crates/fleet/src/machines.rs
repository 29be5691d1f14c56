//! The machines that a scaling provider starts, and the rule for when one may be stopped.
//!
//! A worker signs its machine in the write that takes its lock. The leader condemns a machine only
//! while its worker is out of the fleet, and no worker can join from a condemned one. So whatever
//! is stopped holds no job.

use std::collections::BTreeMap;

use async_trait::async_trait;
use perflane_scheduler::WorkerId;

use crate::store::Page;
use crate::{Error, Fleet, Lead, Update, keys};

pub type LaunchError = Box<dyn std::error::Error + Send + Sync>;

/// Starts and stops machines, each of which runs one worker.
#[async_trait]
pub trait Launcher: Send + Sync {
    async fn survey(&self) -> Result<Survey, LaunchError>;

    /// Asks for `count` more machines. They may take minutes to appear.
    async fn start(&self, count: u32) -> Result<(), LaunchError>;

    /// Is repeated until a survey shows that it worked.
    async fn stop(&self, machine: &str) -> Result<(), LaunchError>;

    /// Returns when another survey is worth its cost.
    async fn stale(&self);
}

/// What a provider has at one moment.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub running: Vec<String>,
    /// Machines that have ended or are about to. Others just vanish from `running`.
    pub ended: Vec<String>,
    /// How many have been asked for and have no name yet.
    pub pending: u32,
    /// How many more the provider would start, if it has a limit of its own.
    pub room: Option<u32>,
}

/// What the store knows of a machine.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// The last worker that joined from it.
    pub worker: Option<WorkerId>,
    pub condemned: bool,
}

impl Update {
    pub(crate) fn sign_machine(&mut self, machine: &str, worker: &WorkerId) {
        self.write.guard(keys::condemned(machine), None);
        self.write.put(keys::machine(machine), &worker.0);
        self.write.insert(keys::MACHINES, machine);
    }
}

impl Fleet {
    /// Every machine from which a worker has joined, or which is condemned.
    pub async fn machines(&self) -> Result<BTreeMap<String, Standing>, Error> {
        let names = self.store().members(keys::MACHINES, Page::ALL).await?;
        let pair = |name: &String| [keys::machine(name), keys::condemned(name)];
        let keys: Vec<_> = names.iter().flat_map(pair).collect();
        let values = self.store().read(&keys).await?;
        let standings = values.chunks(2).map(|pair| Standing {
            worker: pair[0].clone().map(WorkerId),
            condemned: pair[1].is_some(),
        });
        Ok(names.into_iter().zip(standings).collect())
    }
}

impl Lead {
    /// True if the machine may now be stopped: its worker is out of the fleet, and no other has
    /// joined from it since `seen` was read.
    pub async fn condemn(&self, machine: &str, seen: &Standing) -> Result<bool, Error> {
        let mut update = unchanged(machine, seen);
        update.write.put(keys::condemned(machine), "");
        update.write.insert(keys::MACHINES, machine);
        self.commit(update).await
    }

    /// Drops the records of a machine that is gone, unless its worker is in the fleet.
    pub async fn forget_machine(&self, machine: &str, seen: &Standing) -> Result<(), Error> {
        let mut update = unchanged(machine, seen);
        update.write.delete(keys::machine(machine));
        update.write.delete(keys::condemned(machine));
        update.write.remove(keys::MACHINES, machine);
        self.commit(update).await.map(drop)
    }

    /// Removes a worker that is known to be dead, so that its job need not wait for its lock.
    pub async fn dismiss(&self, worker: &WorkerId) -> Result<(), Error> {
        let mut update = Update::default();
        update.delete_worker(worker);
        self.commit(update).await.map(drop)
    }
}

fn unchanged(machine: &str, seen: &Standing) -> Update {
    let mut update = Update::default();
    let signature = seen.worker.as_ref().map(WorkerId::as_str);
    update.write.guard(keys::machine(machine), signature);
    if let Some(worker) = &seen.worker {
        update.write.guard(keys::worker(worker), None);
    }
    update
}
