//! Reading and replacing the lanes file in force.

use std::sync::{Arc, PoisonError};

use perflane_scheduler::Lane;

use crate::base::{Error, Seen, encode};
use crate::files::lanes::LanesInForce;
use crate::ops::{Fleet, StoreEvent, Update};
use crate::records::keys;

impl Fleet {
    /// None until a dispatcher has started.
    pub async fn lanes(&self) -> Result<Option<Seen<LanesInForce>>, Error> {
        let Some(text) = self.text(keys::LANES).await? else {
            return Ok(None);
        };
        let mut parsed = self
            .parsed_lanes
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if parsed.as_ref().is_none_or(|lanes| lanes.text() != text) {
            *parsed = Some(Seen::decode(keys::LANES, text)?);
        }
        Ok(parsed.clone())
    }

    /// Replaces the lanes in force, unless someone else has done so since `old` was read.
    pub(crate) async fn put_lanes(
        &self,
        mut update: Update,
        old: Option<&Seen<LanesInForce>>,
        new: &LanesInForce,
    ) -> Result<bool, Error> {
        if old.is_none() {
            // The store may have lost its data since it was opened, so its format is written again.
            Self::open(Arc::clone(&self.store)).await?;
        }
        update.write.guard(keys::LANES, old.map(Seen::text));
        update.write.put(keys::LANES, encode(new));
        update.announce(StoreEvent::Lanes);
        update.alert_workers();
        self.commit(update).await
    }

    /// Puts a lanes file in force. Lanes that it drops are kept on until they have drained.
    pub async fn apply_lanes(&self, mut new: LanesInForce) -> Result<(), Error> {
        loop {
            let old = self.lanes().await?;
            let dropped = |lane: &&Lane| new.settings.lane(&lane.name).is_err();
            let before = old.iter().flat_map(|old| old.served());
            new.removed = before.filter(dropped).cloned().collect();
            if self
                .put_lanes(Default::default(), old.as_ref(), &new)
                .await?
            {
                return Ok(());
            }
        }
    }
}
