//! Keeps binaries on the worker's machine, since every task of a build needs the same.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use perflane_dsi::cache::{make_room, touch};
use perflane_fleet::artifacts::{ArtifactPath, Artifacts};
use tempfile::NamedTempFile;

/// The absolute path of a stored binary, which workers that share `cache` download once. No other
/// binary has its file name.
pub(super) async fn obtain(
    artifacts: &Artifacts,
    cache: &Path,
    stored: &ArtifactPath,
) -> io::Result<PathBuf> {
    let folder = std::path::absolute(cache.join("uploads"))?;
    let path = folder.join(stored.file_name());
    if !touch(&path) {
        make_room(&folder)?;
        let draft = NamedTempFile::new_in(&folder)?.into_temp_path();
        let download = artifacts.download(stored, &draft).await;
        download.map_err(io::Error::other)?;
        // It may be a program, and the next task must find it unchanged.
        fs::set_permissions(&draft, Permissions::from_mode(0o555))?;
        draft.persist(&path)?;
    }
    Ok(path)
}
