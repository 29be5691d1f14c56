//! `cluster.json`, by which a later command finds the hosts of a work directory.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Blame, Error, OrBlame, Result};
use crate::provider::{Inventory, Kind};
use crate::runtime::task_run::write_file;

const RECORD: &str = "cluster.json";
const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    /// `None` for hosts that perflane did not make.
    pub(super) provider: Option<Kind>,
    /// The work directory that may use and remove the hosts. It is `None` once they are gone or
    /// if they belong to a process, and it does not match a copy of the directory.
    pub(super) held_by: Option<PathBuf>,
    pub(super) inventory: Inventory,
}

impl Record {
    pub(super) fn new(
        provider: Option<Kind>,
        held_by: Option<PathBuf>,
        inventory: Inventory,
    ) -> Self {
        Self {
            format: FORMAT,
            provider,
            held_by,
            inventory,
        }
    }

    pub(super) fn read(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(RECORD);
        if !path.exists() {
            return Ok(None);
        }
        let text = perflane_formats::text::read(&path)?;
        let record: Self = serde_json::from_str(&text).or_blame(Blame::Input, path.display())?;
        if record.format > FORMAT {
            return Err(Error::input(format!(
                "{} was written by a newer perflane",
                path.display()
            )));
        }
        Ok(Some(record))
    }

    pub(super) fn held(dir: &Path) -> Result<Option<Self>> {
        Ok(Self::read(dir)?
            .filter(|record| record.held_by.is_some() && record.held_by == dir.canonicalize().ok()))
    }

    pub(super) fn save(&self, dir: &Path) -> Result<()> {
        write_file(
            &dir.join(RECORD),
            serde_json::to_vec_pretty(self).or_infrastructure(RECORD)?,
        )
    }
}
