//! How a process tells the other commands on its machine where it listens.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy)]
pub(crate) enum Holder {
    /// The process that has the embedded state open.
    Embedded,
    /// A dispatcher of a fleet that uses this state directory.
    Fleet,
}

impl Holder {
    fn file_name(self) -> &'static str {
        match self {
            Self::Embedded => "address",
            Self::Fleet => "fleet-address",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) url: String,
    pub(crate) token: Option<String>,
    /// False for a `perflane run`, which leaves when its own builds have ended.
    pub(crate) stays: bool,
}

impl Address {
    /// The address holds while the returned file is open: the lock on it ends with the process,
    /// however that ends. Only this user may read it.
    pub(crate) fn leave(&self, state: &Path, holder: Holder) -> io::Result<File> {
        let mut file = tempfile::NamedTempFile::new_in(state)?;
        file.as_file().lock()?;
        file.write_all(&serde_json::to_vec(self)?)?;
        Ok(file.persist(state.join(holder.file_name()))?)
    }

    pub(crate) fn find(state: &Path, holder: Holder) -> Option<Self> {
        let file = File::open(state.join(holder.file_name())).ok()?;
        let live = file.try_lock_shared().is_err();
        serde_json::from_reader(io::BufReader::new(file))
            .ok()
            .filter(|_| live)
    }
}
