//! Keeps uploaded binaries on the worker's machine, since every task of a build needs the same.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use perflane_dsi::cache::{make_room, touch};
use perflane_fleet::artifacts::{ArtifactPath, Artifacts, Digest};
use tempfile::NamedTempFile;

/// The absolute path of an upload, which workers that share `cache` download once.
pub(super) async fn obtain(
    artifacts: &Artifacts,
    cache: &Path,
    digest: &Digest,
) -> io::Result<PathBuf> {
    let folder = std::path::absolute(cache.join("uploads"))?;
    let path = folder.join(digest.to_string());
    if !touch(&path) {
        make_room(&folder)?;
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
