//! Copying files and trees on this machine.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::Path;

use walkdir::WalkDir;

/// What a copy is for, which decides whether links and empty directories are kept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// The tree is to be used: links stay links, and empty directories are kept.
    Upload,
    /// The tree is evidence from a running host: only the contents of files count.
    Download,
}

/// Copies a file to `target`, or the contents of a directory into it.
pub(super) fn copy(source: &Path, target: &Path, purpose: Purpose) -> io::Result<()> {
    if !fs::metadata(source)?.is_dir() {
        return match source.file_name() {
            Some(name) if target.is_dir() => copy_file(source, &target.join(name)),
            _ => copy_file(source, target),
        };
    }
    // The target may lie inside the source, when a whole work directory is uploaded.
    let source = source.canonicalize()?;
    let entries = WalkDir::new(&source).into_iter();
    for entry in entries.filter_entry(|entry| entry.path() != target) {
        let copied = entry.map_err(io::Error::from).and_then(|entry| {
            let relative = entry
                .path()
                .strip_prefix(&source)
                .map_err(io::Error::other)?;
            copy_entry(&entry, &target.join(relative), purpose)
        });
        match copied {
            Err(error) if purpose == Purpose::Download && error.kind() == ErrorKind::NotFound => {}
            other => other?,
        }
    }
    Ok(())
}

fn copy_entry(entry: &walkdir::DirEntry, target: &Path, purpose: Purpose) -> io::Result<()> {
    match purpose {
        Purpose::Upload if entry.file_type().is_dir() => fs::create_dir_all(target),
        Purpose::Upload if entry.file_type().is_symlink() => {
            make_room(target)?;
            symlink(fs::read_link(entry.path())?, target)
        }
        _ if entry.path().is_file() => copy_file(entry.path(), target),
        _ => Ok(()),
    }
}

fn copy_file(source: &Path, target: &Path) -> io::Result<()> {
    if target.canonicalize().ok() == Some(source.canonicalize()?) {
        return Ok(());
    }
    make_room(target)?;
    fs::copy(source, target).map(drop)
}

/// Creates the parents of `target` and unlinks it, as it may be read-only, running or a link.
pub(super) fn make_room(target: &Path) -> io::Result<()> {
    if let Some(parent) = target.parent() {
        fs::create_dir_all(parent)?;
    }
    match fs::remove_file(target) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
