//! Keeps uploaded binaries on the worker's machine, since every task of a build needs the same.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use perflane_fleet::artifacts::{ArtifactPath, Artifacts, Digest};
use tempfile::NamedTempFile;

/// Longer than any one job uses it.
const KEEP_UNUSED: Duration = Duration::from_secs(48 * 3600);

/// The absolute path of an upload, which workers that share `cache` download once.
pub(super) async fn obtain(
    artifacts: &Artifacts,
    cache: &Path,
    digest: &Digest,
) -> io::Result<PathBuf> {
    let folder = std::path::absolute(cache.join("uploads"))?;
    let path = folder.join(digest.to_string());
    let touch = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
    if touch.is_err() {
        fs::create_dir_all(&folder)?;
        prune(&folder)?;
        let draft = NamedTempFile::new_in(&folder)?.into_temp_path();
        let upload = ArtifactPath::upload(digest);
        let download = artifacts.download(&upload, &draft).await;
        download.map_err(io::Error::other)?;
        // It may be a program, and the next task must find it unchanged.
        fs::set_permissions(&draft, Permissions::from_mode(0o555))?;
        draft.persist(&path)?;
    }
    Ok(path)
}

fn prune(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        let used = entry.metadata().and_then(|file| file.modified());
        if used.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEEP_UNUSED)) {
            // Another worker may have been quicker.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}
