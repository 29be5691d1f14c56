//! A fleet's store, opened: typed reads, and the records that exist once per fleet.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use perflane_scheduler::{Overview, Timestamp, WorkerId};
use serde::de::DeserializeOwned;

use crate::lanes::LanesInForce;
use crate::records::Worker;
use crate::store::{Page, Store, Write};
use crate::stored::{decode, encode};
use crate::{Change, Error, Seen, Update, keys};

/// The version of everything in the store, and of the layout of the artifacts it names.
pub(crate) const FORMAT: &str = "1";
/// Stands in for the version while a backup is being restored.
pub(crate) const RESTORING: &str = "restoring";

pub(crate) fn check_format(found: &str) -> Result<(), Error> {
    match found {
        FORMAT => Ok(()),
        RESTORING => Err(Error::Restoring),
        _ => Err(Error::UnknownFormat {
            found: found.to_owned(),
            known: FORMAT,
        }),
    }
}

pub fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp(elapsed.unwrap_or_default().as_micros() as u64)
}

#[derive(Clone)]
pub struct Fleet {
    store: Arc<dyn Store>,
}

impl Fleet {
    /// Marks an empty store with the format version, and refuses one that has another.
    pub async fn open(store: Arc<dyn Store>) -> Result<Self, Error> {
        loop {
            if let Some(fleet) = Self::open_existing(Arc::clone(&store)).await? {
                return Ok(fleet);
            }
            let mut mark = Write::default();
            mark.guard(keys::FORMAT, None).put(keys::FORMAT, FORMAT);
            store.write(&mark).await?;
        }
    }

    /// Writes nothing. None if no perflane has used the store.
    pub async fn open_existing(store: Arc<dyn Store>) -> Result<Option<Self>, Error> {
        let fleet = Self { store };
        let found = fleet.text(keys::FORMAT).await?;
        found
            .map(|found| check_format(&found).map(|()| fleet))
            .transpose()
    }

    pub fn store(&self) -> &dyn Store {
        self.store.as_ref()
    }

    pub(crate) async fn text(&self, key: &str) -> Result<Option<String>, Error> {
        Ok(self.store.read(&[key.to_owned()]).await?.pop().flatten())
    }

    /// The records at `keys`, in their order.
    pub async fn get_all<T: DeserializeOwned>(
        &self,
        keys: &[String],
    ) -> Result<Vec<Option<Seen<T>>>, Error> {
        let texts = self.store.read(keys).await?;
        let decode = |(key, text): (&String, Option<String>)| {
            text.map(|text| Seen::decode(key, text)).transpose()
        };
        keys.iter().zip(texts).map(decode).collect()
    }

    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<Seen<T>>, Error> {
        Ok(self.get_all(&[key.to_owned()]).await?.pop().flatten())
    }

    /// A record that another record has promised.
    pub(crate) async fn require<T: DeserializeOwned>(&self, key: String) -> Result<T, Error> {
        match self.text(&key).await? {
            Some(text) => decode(&key, &text),
            None => Err(Error::Missing { key }),
        }
    }

    /// None until a dispatcher has started.
    pub async fn lanes(&self) -> Result<Option<Seen<LanesInForce>>, Error> {
        self.get(keys::LANES).await
    }

    /// Replaces the lanes in force, unless someone else has done so since `old` was read.
    pub(crate) async fn put_lanes(
        &self,
        mut update: Update,
        old: Option<&Seen<LanesInForce>>,
        new: &LanesInForce,
    ) -> Result<bool, Error> {
        if old.is_none() {
            // The store may have lost all that it had, its mark included, since it was opened.
            Self::open(Arc::clone(&self.store)).await?;
        }
        update.write.guard(keys::LANES, old.map(Seen::text));
        update.write.put(keys::LANES, encode(new));
        update.announce(Change::Lanes);
        update.alert_workers();
        self.commit(update).await
    }

    /// Where the dispatcher keeps artifacts, for workers that are not told otherwise.
    pub async fn artifacts_location(&self) -> Result<Option<String>, Error> {
        self.text(keys::ARTIFACTS).await
    }

    pub async fn set_artifacts_location(&self, location: &str) -> Result<(), Error> {
        let mut write = Write::default();
        write.put(keys::ARTIFACTS, location);
        self.store.write(&write).await?;
        Ok(())
    }

    /// The leader's latest account of its schedule; none if no dispatcher leads.
    pub async fn overview(&self) -> Result<Option<Overview>, Error> {
        Ok(self.get(keys::OVERVIEW).await?.map(Seen::into_record))
    }

    pub async fn has_leader(&self) -> Result<bool, Error> {
        Ok(self.text(keys::LEADER).await?.is_some())
    }

    pub async fn workers(&self) -> Result<Vec<Worker>, Error> {
        let ids = self.store.members(keys::WORKERS, Page::ALL).await?;
        let key = |id| keys::worker(&WorkerId(id));
        let keys: Vec<_> = ids.into_iter().map(key).collect();
        let workers = self.get_all(&keys).await?.into_iter().flatten();
        Ok(workers.map(Seen::into_record).collect())
    }

    /// Those of `workers` that hold no lock.
    pub async fn lapsed(&self, workers: Vec<WorkerId>) -> Result<Vec<WorkerId>, Error> {
        let keys: Vec<_> = workers.iter().map(keys::worker_lock).collect();
        let locks = self.store.read(&keys).await?;
        let lapsed = workers.into_iter().zip(locks).filter(|(_, l)| l.is_none());
        Ok(lapsed.map(|(worker, _)| worker).collect())
    }

    /// Asks a worker to finish its unit, hand back the rest and exit. False if there is none.
    pub async fn drain(&self, id: &WorkerId) -> Result<bool, Error> {
        let key = keys::worker(id);
        while let Some(worker) = self.text(&key).await? {
            let mut update = Update::default();
            update.write.guard(&key, Some(&worker));
            update.write.put(keys::drain(id), "");
            update.alert_workers();
            if self.commit(update).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn is_draining(&self, id: &WorkerId) -> Result<bool, Error> {
        Ok(self.text(&keys::drain(id)).await?.is_some())
    }
}
