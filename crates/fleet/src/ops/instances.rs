//! Worker instances: the machines that a scaling provider starts, and when one may be stopped.
//!
//! A worker registers its machine in the write that takes its lock. The leader marks a machine for
//! stopping ("condemns" it) only while its worker is out of the fleet, and no worker can join from
//! a marked machine. So a machine that is stopped holds no job.

use std::collections::BTreeMap;

use perflane_scheduler::WorkerId;

#[doc(hidden)]
pub use self::InstanceState as Standing;
use crate::base::Error;
use crate::ops::{Fleet, Lead, Update};
pub use crate::ports::launcher::{LaunchError, Launcher, Survey};
use crate::ports::store::Page;
use crate::records::keys;

/// What the store knows of a machine.
#[derive(Clone, Debug, Default)]
pub struct InstanceState {
    /// The last worker that joined from it.
    pub worker: Option<WorkerId>,
    pub condemned: bool,
}

impl Update {
    pub(crate) fn register_machine(&mut self, machine: &str, worker: &WorkerId) {
        self.write.guard(keys::condemned(machine), None);
        self.write.put(keys::machine(machine), &worker.0);
        self.write.insert(keys::MACHINES, machine);
    }
}

impl Fleet {
    /// Every machine from which a worker has joined, or which is marked for stopping.
    pub async fn machines(&self) -> Result<BTreeMap<String, InstanceState>, Error> {
        let names = self.store().members(keys::MACHINES, Page::ALL).await?;
        let pair = |name: &String| [keys::machine(name), keys::condemned(name)];
        let keys: Vec<_> = names.iter().flat_map(pair).collect();
        let values = self.store().read(&keys).await?;
        let states = values.chunks(2).map(|pair| InstanceState {
            worker: pair[0].clone().map(WorkerId),
            condemned: pair[1].is_some(),
        });
        Ok(names.into_iter().zip(states).collect())
    }
}

impl Lead {
    /// Marks a machine for stopping. False if its worker is in the fleet, or another has joined
    /// from it since `seen` was read.
    pub async fn condemn(&self, machine: &str, seen: &InstanceState) -> Result<bool, Error> {
        let mut update = unchanged(machine, seen);
        update.write.put(keys::condemned(machine), "");
        update.write.insert(keys::MACHINES, machine);
        self.commit(update).await
    }

    /// Drops the records of a machine that is gone, unless its worker is in the fleet.
    pub async fn forget_machine(&self, machine: &str, seen: &InstanceState) -> Result<(), Error> {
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

fn unchanged(machine: &str, seen: &InstanceState) -> Update {
    let mut update = Update::default();
    let registered = seen.worker.as_ref().map(WorkerId::as_str);
    update.write.guard(keys::machine(machine), registered);
    if let Some(worker) = &seen.worker {
        update.write.guard(keys::worker(worker), None);
    }
    update
}
