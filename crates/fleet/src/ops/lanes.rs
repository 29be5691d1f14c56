//! Reading and replacing the lanes file in force.

use std::sync::{Arc, PoisonError};

use perflane_scheduler::{Lane, LaneName};

use crate::base::{Error, Seen, encode};
use crate::files::lanes::LanesInForce;
use crate::ops::{Fleet, StoreEvent, Update};
use crate::records::{Damage, keys};

impl Fleet {
    /// None until a dispatcher has started. If they cannot be read, a process goes on with those
    /// that it last read.
    pub async fn lanes(&self) -> Result<Option<Seen<LanesInForce>>, Error> {
        let Some(text) = self.text(keys::LANES).await? else {
            return Ok(None);
        };
        let mut parsed = self
            .parsed_lanes
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if parsed.as_ref().is_none_or(|lanes| lanes.text() != text) {
            *parsed = Some(match (Seen::parse(text), parsed.take()) {
                (Ok(lanes), _) => lanes,
                (Err((text, cause)), Some(last)) => {
                    tracing::error!(
                        "the lanes in force cannot be read: {cause}; going on with the last that \
                         could be. Use `perflane lanes apply FILE`"
                    );
                    Seen::standing_in(text, last.into_record(), &cause.to_string())
                }
                (Err((_, source)), None) => {
                    let key = keys::LANES.to_owned();
                    return Err(Error::Unreadable { key, source });
                }
            });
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
        if let Some(damage) = old.and_then(|old| Damage::behind(keys::LANES, old)) {
            update.set_aside(&damage, "a lanes file replaces it");
        }
        update.write.put(keys::LANES, encode(new));
        update.announce(StoreEvent::Lanes);
        update.alert_workers();
        self.commit(update).await
    }

    /// Puts a lanes file in force. Lanes that it drops are kept on until they have drained,
    /// and those that an operator has paused stay paused.
    pub async fn apply_lanes(&self, written: LanesInForce) -> Result<(), Error> {
        loop {
            let mut new = written.clone();
            let old = match self.lanes().await {
                Err(Error::Unreadable { source, .. }) => {
                    let text = self.text(keys::LANES).await?;
                    text.map(|text| Seen::standing_in(text, new.clone(), &source.to_string()))
                }
                old => old?,
            };
            let dropped = |lane: &&Lane| new.settings.lane(&lane.name).is_err();
            let before = old.iter().flat_map(|old| old.served());
            new.removed = before.filter(dropped).cloned().collect();
            if let Some(old) = &old {
                new.override_pauses(old.pause_overrides());
            }
            if self
                .put_lanes(Default::default(), old.as_ref(), &new)
                .await?
            {
                return Ok(());
            }
        }
    }

    /// Pauses or resumes a lane, whatever its file says. False if the file has no such lane.
    pub async fn set_paused(&self, lane: &LaneName, paused: bool) -> Result<bool, Error> {
        let has_lane = |lanes: &Seen<LanesInForce>| lanes.settings.lane(lane).is_ok();
        while let Some(old) = self.lanes().await?.filter(has_lane) {
            let mut new = LanesInForce::clone(&old);
            new.override_pauses(&[(lane.clone(), paused)].into());
            if self.put_lanes(Default::default(), Some(&old), &new).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
