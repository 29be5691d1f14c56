//! A build's `files` as one .tar.gz, and the safe unpacking of any such archive.

mod ignored;
mod selection;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

pub use selection::Selection;

/// What one archive may unpack to.
const MOST_BYTES: u64 = 64 << 30;
const MOST_FILES: usize = 1_000_000;
const MOST_NAME_BYTES: u64 = 64 << 10;

/// Never shipped: git's data, and the default state directory, which holds the bundles themselves.
const LEFT_OUT: [&str; 2] = [".perflane", ".git"];

#[derive(Debug, thiserror::Error)]
#[error("{}: {source}", path.display())]
pub struct BundleError {
    path: PathBuf,
    source: io::Error,
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> BundleError {
    let path = path.to_owned();
    |source| BundleError { path, source }
}

/// Given the real path of an entry, it may name another place from which to read that entry.
pub type Instead<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

/// Decides on each file and directory, parents first.
trait Filter {
    /// `place` is its path in the archive.
    fn keeps(&mut self, found: &walkdir::DirEntry, place: &Path) -> bool;
}

struct Everything;

impl Filter for Everything {
    fn keeps(&mut self, _: &walkdir::DirEntry, _: &Path) -> bool {
        true
    }
}

/// Packs `entries`, which are relative to `base`, whole. The same files always give the same bytes.
pub fn pack(base: &Path, entries: &[String], archive: &Path) -> Result<(), BundleError> {
    pack_filtered(base, entries, archive, &mut Everything, &|_| None)
}

fn pack_filtered(
    base: &Path,
    entries: &[String],
    archive: &Path,
    filter: &mut dyn Filter,
    instead: Instead,
) -> Result<(), BundleError> {
    let file = File::create(archive).map_err(at(archive))?;
    let mut tar = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
    tar.mode(tar::HeaderMode::Deterministic);
    tar.follow_symlinks(false);
    for entry in entries {
        let named = base.join(entry);
        let root = named.canonicalize().map_err(at(&named))?;
        let (root, place) = (instead(&root).unwrap_or(root), place_of(Path::new(entry)));
        let walk = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter();
        let name_of = |path: &Path| -> PathBuf {
            let below = path.strip_prefix(&root).unwrap_or(path);
            place.components().chain(below.components()).collect()
        };
        let wanted = |e: &walkdir::DirEntry| {
            let (kind, name) = (e.file_type(), e.file_name());
            let ordinary = kind.is_file() || kind.is_dir() || kind.is_symlink();
            ordinary
                && (e.depth() == 0 || LEFT_OUT.iter().all(|left_out| name != *left_out))
                && filter.keeps(e, &name_of(e.path()))
        };
        for found in walk.filter_entry(wanted) {
            let found = found.map_err(|error| at(&named)(error.into()))?;
            let (path, name) = (found.path(), name_of(found.path()));
            if !name.as_os_str().is_empty() {
                tar.append_path_with_name(path, name).map_err(at(path))?;
            }
        }
    }
    let finished = tar.into_inner().and_then(GzEncoder::finish);
    finished.map(drop).map_err(at(archive))
}

/// Where an entry lands in a work directory: at its own path, less any part that leads outside.
fn place_of(entry: &Path) -> PathBuf {
    if entry.is_absolute() {
        return entry.file_name().unwrap_or_default().into();
    }
    let mut place = PathBuf::new();
    for component in entry.components() {
        match component {
            Component::Normal(name) => place.push(name),
            Component::ParentDir => drop(place.pop()),
            _ => {}
        }
    }
    place
}

/// Unpacks into `directory`, and refuses whatever would land outside it.
pub fn unpack(archive: &Path, directory: &Path) -> Result<(), BundleError> {
    std::fs::create_dir_all(directory).map_err(at(directory))?;
    check(archive).map_err(at(archive))?;
    let unpack = || {
        let mut tar = open(archive)?;
        // A bundle's times are all the same, and would mislead tools such as make.
        tar.set_preserve_mtime(false);
        tar.unpack(directory)
    };
    unpack().map_err(at(archive))
}

/// Gives `visit` the path and the contents of each file in an archive.
pub fn visit_files(
    archive: &Path,
    mut visit: impl FnMut(&Path, &mut dyn Read) -> io::Result<()>,
) -> Result<(), BundleError> {
    let mut visit_all = || {
        check(archive)?;
        for entry in open(archive)?.entries()? {
            let mut entry = entry?;
            if entry.header().entry_type().is_file() {
                let path = entry.path()?.to_path_buf();
                visit(&path, &mut entry)?;
            }
        }
        Ok(())
    };
    visit_all().map_err(at(archive))
}

fn open(archive: &Path) -> io::Result<tar::Archive<impl Read + use<>>> {
    Ok(tar::Archive::new(GzDecoder::new(File::open(archive)?)))
}

/// Reads the bare headers first, as unpacking would hold a long name of any size in memory.
fn check(archive: &Path) -> io::Result<()> {
    let refuse = |cause: String| Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    let mut bytes = 0u64;
    for (count, entry) in open(archive)?.entries()?.raw(true).enumerate() {
        let entry = entry?;
        let kind = entry.header().entry_type();
        let is_name = kind.is_gnu_longname() || kind.is_gnu_longlink();
        bytes = bytes.saturating_add(entry.size());
        if count >= MOST_FILES || bytes > MOST_BYTES {
            let most = MOST_BYTES >> 30;
            return refuse(format!("it holds over {MOST_FILES} files or {most} GiB"));
        }
        if (is_name || kind.is_pax_local_extensions()) && entry.size() > MOST_NAME_BYTES {
            return refuse(format!("a name in it is over {MOST_NAME_BYTES} bytes long"));
        }
        let path = entry.path()?;
        if !is_name && path.components().any(|part| part == Component::ParentDir) {
            return refuse(format!("{} lies outside the archive", path.display()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn files_keep_their_place_and_mode() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        for name in ["ci/scripts/test", "ci/scripts/.git/HEAD", "data/a b.txt"] {
            fs::create_dir_all(path(name).parent().unwrap()).unwrap();
            fs::write(path(name), name).unwrap();
        }
        fs::set_permissions(path("ci/scripts/test"), PermissionsExt::from_mode(0o755)).unwrap();
        let entries = ["./scripts/".to_owned(), "../data/a b.txt".to_owned()];

        pack(&path("ci"), &entries, &path("one.tgz")).unwrap();
        unpack(&path("one.tgz"), &path("out")).unwrap();

        let mode = fs::metadata(path("out/scripts/test"))
            .unwrap()
            .permissions();
        assert_eq!(mode.mode() & 0o100, 0o100);
        let text = fs::read_to_string(path("out/data/a b.txt")).unwrap();
        assert_eq!(text, "data/a b.txt");
        assert!(!path("out/scripts/.git").exists());
    }

    #[test]
    fn an_archive_cannot_write_outside_its_directory() {
        let root = tempfile::tempdir().unwrap();
        let archive = root.path().join("bad.tgz");
        let write = |entries: &[(&str, Option<&Path>)]| {
            let gzip = GzEncoder::new(File::create(&archive).unwrap(), Compression::fast());
            let mut tar = tar::Builder::new(gzip);
            for (name, link) in entries {
                let mut header = tar::Header::new_gnu();
                header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
                header.set_size(0);
                header.set_mode(0o644);
                if let Some(link) = link {
                    header.set_entry_type(tar::EntryType::Symlink);
                    header.set_link_name(link).unwrap();
                }
                header.set_cksum();
                tar.append(&header, io::empty()).unwrap();
            }
            tar.into_inner().unwrap().finish().unwrap();
        };

        write(&[("../escaped", None)]);
        assert!(unpack(&archive, &root.path().join("a")).is_err());
        write(&[("link", Some(root.path())), ("link/escaped", None)]);
        assert!(unpack(&archive, &root.path().join("b")).is_err());
        assert!(!root.path().join("escaped").exists());
    }
}
