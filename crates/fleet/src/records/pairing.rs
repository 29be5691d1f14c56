//! The base of a paired build. The build itself is the patch.

use std::collections::BTreeMap;
use std::fmt;

use perflane_formats::metric::Share;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Build, Inputs, Task};
use crate::ports::artifacts::Digest;

const SIDE_VARIABLE: &str = "PERFLANE_SIDE";
/// Begins the `setup_kind` of a task that runs in pairs, as [`Task`] can gain no field.
const PAIRED_KIND: &str = "paired/";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Side {
    Base,
    Patch,
}

impl Side {
    /// The order within the pair that follows `earlier` ones. It alternates (ABBA), so that
    /// neither drift nor running second favours a side.
    pub fn order_after(earlier: usize) -> [Self; 2] {
        match earlier % 2 {
            0 => [Self::Base, Self::Patch],
            _ => [Self::Patch, Self::Base],
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Base => "base",
            Self::Patch => "patch",
        })
    }
}

/// Beside the inputs of a paired build.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pairing {
    /// The base's revision, if it has one of its own.
    pub revision: Option<String>,
    /// The keys of `runtime` that the base sets.
    pub set: BTreeMap<String, String>,
    /// The base's `runtime.yml`.
    pub runtime: String,
    /// The base's binary, which may be that of the patch.
    pub binary: Option<Digest>,
    /// For each task, its pinned files if the base's `runtime` chooses other ones.
    pub pinned: Vec<Option<Value>>,
    pub max_pairs: u32,
    /// For metrics that have none of their own.
    pub threshold: Share,
    /// How many tests run in pairs.
    pub tests: u32,
    /// Why the two sides may not differ as was meant.
    pub warnings: Vec<String>,
}

impl Pairing {
    pub const USUAL_MAX_PAIRS: u32 = 20;
    pub const MOST_PAIRS: u32 = 200;
    pub const USUAL_THRESHOLD: Share = Share::from_percent(5);

    /// With the usual limits, and no tasks yet.
    pub fn new(runtime: String) -> Self {
        Self {
            revision: None,
            set: BTreeMap::new(),
            runtime,
            binary: None,
            pinned: Vec::new(),
            max_pairs: Self::USUAL_MAX_PAIRS,
            threshold: Self::USUAL_THRESHOLD,
            tests: 0,
            warnings: Vec::new(),
        }
    }

    /// The build and its inputs as the base's commands see them.
    pub fn base_of(&self, build: &Build, inputs: &Inputs) -> (Build, Inputs) {
        let (mut build, mut inputs) = (build.clone(), inputs.clone());
        build.origin.revision = self.revision.clone().or(build.origin.revision);
        inputs.runtime.clone_from(&self.runtime);
        inputs.binary.clone_from(&self.binary);
        for task in &mut inputs.tasks {
            task.set_side(Side::Base);
            // What one side's `setup` leaves behind must never serve the other.
            if task.script.is_some() {
                task.cluster.0.push_str("/base");
            }
        }
        (build, inputs)
    }

    /// None if the base has the patch's files for this task.
    pub fn pinned_files<T: DeserializeOwned>(&self, task: u32) -> Option<serde_json::Result<T>> {
        let own = self.pinned.get(task as usize)?.as_ref();
        own.map(T::deserialize)
    }
}

impl Task {
    /// Makes it a task of a paired build. Batches report no metrics, so only the patch runs them.
    pub fn pair(&mut self) {
        self.set_side(Side::Patch);
        if self.script.as_ref().is_none_or(|s| s.batch.is_none()) {
            self.setup_kind.insert_str(0, PAIRED_KIND);
        }
    }

    pub fn runs_in_pairs(&self) -> bool {
        self.setup_kind.starts_with(PAIRED_KIND)
    }

    fn set_side(&mut self, side: Side) {
        self.env.insert(SIDE_VARIABLE.to_owned(), side.to_string());
    }
}
