//! A worker's own directory. It goes with the worker, or with the next one after a crash.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perflane_dsi::{Error, Result};

/// A younger directory may belong to a worker that has not locked it yet.
const SETTLED: Duration = Duration::from_secs(10);

const TRY_TO_LOCK_EVERY: Duration = Duration::from_millis(50);

/// A directory whose path is the same for all workers that share a machine, and which one of them
/// has at a time. It is removed when dropped.
pub(super) struct SharedDir {
    pub(super) path: PathBuf,
    _held: File,
}

impl Drop for SharedDir {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

pub(super) struct Scratch {
    root: PathBuf,
    made: u64,
    /// The system drops this lock with the process, however that ends.
    _held: File,
}

impl Scratch {
    pub(super) fn new(work: &Path, worker: &str) -> io::Result<Self> {
        let root = std::path::absolute(work.join(worker))?;
        fs::create_dir_all(&root)?;
        let held = File::open(&root)?;
        held.lock()?;
        for other in fs::read_dir(work)?.flatten() {
            if is_abandoned(&other.path()).unwrap_or(false) {
                remove(&other.path());
            }
        }
        Ok(Self {
            root,
            made: 0,
            _held: held,
        })
    }

    /// A new, empty directory, in place of all that was here but `kept`.
    pub(super) fn fresh(&mut self, kept: Option<&Path>) -> Result<PathBuf> {
        self.clear(kept);
        self.made += 1;
        let path = self.root.join(self.made.to_string());
        let cannot = |cause| Error::infrastructure(format!("{}: {cause}", path.display()));
        fs::create_dir_all(&path).map_err(cannot)?;
        Ok(path)
    }

    /// An empty directory beside the workers' own. It waits while another worker has that `name`.
    pub(super) async fn shared(&self, name: &str) -> io::Result<SharedDir> {
        let path = self.root.with_file_name(name);
        loop {
            fs::create_dir_all(&path)?;
            // Its last holder may have removed it since.
            if let Ok(held) = File::open(&path)
                && held.try_lock().is_ok()
                && fs::metadata(&path)
                    .is_ok_and(|now| held.metadata().is_ok_and(|m| m.ino() == now.ino()))
            {
                if fs::read_dir(&path)?.next().is_none() {
                    return Ok(SharedDir { path, _held: held });
                }
                fs::remove_dir_all(&path)?;
            }
            tokio::time::sleep(TRY_TO_LOCK_EVERY).await;
        }
    }

    /// A place for one of the worker's own files, outside every work directory.
    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(super) fn clear(&self, kept: Option<&Path>) {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        paths
            .filter(|path| Some(&**path) != kept)
            .for_each(|path| remove(&path));
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.root);
    }
}

fn is_abandoned(directory: &Path) -> io::Result<bool> {
    let handle = File::open(directory)?;
    let age = handle.metadata()?.modified()?.elapsed();
    Ok(age.is_ok_and(|age| age > SETTLED) && handle.try_lock().is_ok())
}

fn remove(path: &Path) {
    let removed = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    if let Err(cause) = removed
        && cause.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("cannot remove {}: {cause}", path.display());
    }
}
