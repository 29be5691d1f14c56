//! What a build says about a task besides its modules.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::error::{Blame, Error, OrBlame, Result};
use crate::base::stage::Stage;

const FILE: &str = "task.json";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskOptions {
    pub skip: Vec<Stage>,
    /// Given to every hook, server and test.
    pub env: Vec<(String, String)>,
    /// For the stages from `workload_setup` to `test_control` together.
    #[serde(with = "perflane_formats::duration::option")]
    pub timeout: Option<Duration>,
    /// Files and directories, relative to the work directory, that the workload client gets too.
    pub files: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    format: u32,
    options: TaskOptions,
}

impl TaskOptions {
    pub(crate) fn runs(&self, stage: Stage) -> bool {
        !self.skip.contains(&stage)
    }

    /// Leaves the options in the work directory, so that a run by hand repeats the worker's.
    pub(crate) fn save(&self, work_dir: &Path) -> Result<()> {
        let saved = Saved {
            format: FORMAT,
            options: self.clone(),
        };
        let json = serde_json::to_vec_pretty(&saved).or_blame(Blame::Input, FILE)?;
        Ok(super::write_file(&work_dir.join(FILE), &json)?)
    }

    pub(crate) fn load(work_dir: &Path) -> Result<Self> {
        let path = work_dir.join(FILE);
        if !path.exists() {
            return Ok(Self::default());
        }
        let text = perflane_formats::text::read(&path)?;
        let saved: Saved = serde_json::from_str(&text).or_blame(Blame::Input, path.display())?;
        if saved.format > FORMAT {
            return Err(Error::input(format!(
                "{} was written by a newer perflane",
                path.display()
            )));
        }
        Ok(saved.options)
    }
}
