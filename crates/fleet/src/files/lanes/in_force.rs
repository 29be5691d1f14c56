//! The lanes file as a fleet stores it.

use std::collections::BTreeMap;

use perflane_formats::Error;
use perflane_scheduler::{Lane, LaneName};
use serde::{Deserialize, Serialize, Serializer};

use super::LanesFile;

/// The lanes file that a fleet currently uses. It is stored as it was written, with its comments.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub struct LanesInForce {
    pub file: String,
    pub source: String,
    /// Lanes that an earlier file had, and whose builds may not have finished.
    pub removed: Vec<Lane>,
    #[serde(
        rename = "paused",
        serialize_with = "only_overrides",
        skip_serializing_if = "has_no_overrides"
    )]
    pub settings: LanesFile,
}

#[derive(Deserialize)]
struct Stored {
    file: String,
    source: String,
    removed: Vec<Lane>,
    #[serde(default)]
    paused: BTreeMap<LaneName, bool>,
}

/// The other settings are read from `source` again.
fn only_overrides<S: Serializer>(settings: &LanesFile, serializer: S) -> Result<S::Ok, S::Error> {
    settings.pause_overrides.serialize(serializer)
}

fn has_no_overrides(settings: &LanesFile) -> bool {
    settings.pause_overrides.is_empty()
}

impl TryFrom<Stored> for LanesInForce {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self, Error> {
        let mut lanes = Self::parse(stored.source, stored.file)?;
        lanes.removed = stored.removed;
        lanes.override_pauses(&stored.paused);
        Ok(lanes)
    }
}

impl LanesInForce {
    pub fn parse(source: String, file: String) -> Result<Self, Error> {
        Ok(Self {
            settings: LanesFile::parse(&source, &file)?,
            file,
            source,
            removed: Vec::new(),
        })
    }

    /// The lanes that an operator has paused or resumed against what the file says.
    pub fn pause_overrides(&self) -> &BTreeMap<LaneName, bool> {
        &self.settings.pause_overrides
    }

    /// An override lasts until it agrees with the file, or its lane is gone.
    pub(crate) fn override_pauses(&mut self, wanted: &BTreeMap<LaneName, bool>) {
        let overrides = &mut self.settings.pause_overrides;
        for lane in &mut self.settings.lanes {
            if wanted.get(&lane.name) == Some(&!lane.paused) {
                lane.paused = !lane.paused;
                if overrides.remove(&lane.name).is_none() {
                    overrides.insert(lane.name.clone(), lane.paused);
                }
            }
        }
    }

    /// Every lane that may have jobs.
    pub fn served(&self) -> impl Iterator<Item = &Lane> {
        self.settings.lanes.iter().chain(&self.removed)
    }
}
