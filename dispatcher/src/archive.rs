//! Reads a `.tar.gz` from front to back, without unpacking it anywhere.
//!
//! An entry is known by its number, so its name is only ever shown and never used as a path.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use flate2::read::GzDecoder;
use serde::Serialize;
use tar::EntryType;
use utoipa::ToSchema;

const MOST_ENTRIES: usize = 100_000;
const MOST_NAME_BYTES: usize = 16 << 20;
/// `tar` holds a long name in memory, however long its header says that it is.
const MOST_HEADER_BYTES: u64 = 1 << 20;

#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct ArchiveListing {
    entries: Vec<ArchiveEntry>,
    /// Why the list may lack entries: the archive is damaged, or too large.
    pub(crate) incomplete: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct ArchiveEntry {
    number: usize,
    /// Bytes that are not UTF-8 become U+FFFD.
    pub(crate) path: String,
    pub(crate) kind: ArchiveEntryKind,
    pub(crate) bytes: u64,
    /// What a link points to.
    target: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ArchiveEntryKind {
    File,
    Folder,
    Link,
    Other,
}

/// Fails once it has given as many bytes as `left` allows.
struct Limited<R> {
    inner: R,
    left: Arc<AtomicU64>,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.left.load(Ordering::Relaxed).checked_sub(count as u64);
        let left = left.ok_or_else(|| io::Error::other("a header is larger than 1 MiB"))?;
        self.left.store(left, Ordering::Relaxed);
        Ok(count)
    }
}

/// Gives each entry and its content to `visit`, until that returns something.
fn walk<T>(
    packed: impl Read,
    mut visit: impl FnMut(ArchiveEntry, &mut dyn Read) -> io::Result<Option<T>>,
) -> io::Result<Option<T>> {
    let left = Arc::new(AtomicU64::new(MOST_HEADER_BYTES));
    let mut archive = tar::Archive::new(Limited {
        inner: GzDecoder::new(packed),
        left: Arc::clone(&left),
    });
    for (number, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let described = ArchiveEntry {
            number,
            path: text(&entry.path_bytes()),
            kind: match entry.header().entry_type() {
                EntryType::Regular | EntryType::GNUSparse => ArchiveEntryKind::File,
                EntryType::Directory => ArchiveEntryKind::Folder,
                EntryType::Symlink | EntryType::Link => ArchiveEntryKind::Link,
                _ => ArchiveEntryKind::Other,
            },
            bytes: entry.size(),
            target: entry.link_name_bytes().as_deref().map(text),
        };
        left.store(u64::MAX, Ordering::Relaxed);
        if let Some(found) = visit(described, &mut entry)? {
            return Ok(Some(found));
        }
        io::copy(&mut entry, &mut io::sink())?;
        left.store(MOST_HEADER_BYTES, Ordering::Relaxed);
    }
    // The checksum is at the very end.
    io::copy(&mut archive.into_inner().inner, &mut io::sink())?;
    Ok(None)
}

pub(crate) fn unreadable(cause: &io::Error) -> String {
    format!("the archive is damaged, or cannot be read to its end: {cause}")
}

/// Of a damaged archive, it lists what comes before the damage.
pub(crate) fn list(packed: impl Read, deadline: Instant) -> ArchiveListing {
    let (mut entries, mut name_bytes) = (Vec::new(), 0);
    let stopped = walk(packed, |entry, content| {
        name_bytes += entry.path.len() + entry.target.as_ref().map_or(0, String::len);
        if entries.len() < MOST_ENTRIES && name_bytes <= MOST_NAME_BYTES {
            entries.push(entry);
            // Skipping one large file may take longer than all the others.
            while Instant::now() < deadline {
                if io::copy(&mut content.take(1 << 20), &mut io::sink())? == 0 {
                    return Ok(None);
                }
            }
        }
        let count = entries.len();
        Ok(Some(format!(
            "the archive is so large that only its first {count} entries are listed"
        )))
    });
    ArchiveListing {
        entries,
        incomplete: stopped.unwrap_or_else(|cause| Some(unreadable(&cause))),
    }
}

/// Tells `found` of the entry with this number, and then writes its content `to` somewhere.
pub(crate) fn copy(
    packed: impl Read,
    number: usize,
    mut found: impl FnMut(ArchiveEntry),
    mut to: impl Write,
) -> io::Result<()> {
    let copied = walk(packed, |entry, content| {
        if entry.number != number {
            return Ok(None);
        }
        let bytes = entry.bytes;
        found(entry);
        match io::copy(content, &mut to)? == bytes {
            true => Ok(Some(())),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    });
    copied.map(drop)
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    fn list(packed: impl Read) -> ArchiveListing {
        super::list(
            packed,
            Instant::now() + std::time::Duration::from_secs(3600),
        )
    }

    #[test]
    fn a_list_that_is_out_of_time_stops_within_a_large_file() {
        let archive = packed(&[("core", &[7; 8 << 20]), ("b", b"")]);
        let mut unread = &archive[..];
        let listing = super::list(&mut unread, Instant::now());
        assert!(listing.incomplete.unwrap().contains("first 1 entries"));
        assert!(unread.len() > 4 << 20);
    }

    fn packed(files: &[(&str, &[u8])]) -> Vec<u8> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
        for (name, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, name, *content).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn files_of_the_same_name_are_told_apart_by_their_numbers() {
        let (archive, mut content) = (packed(&[("a", b"one"), ("a", b"two")]), Vec::new());
        copy(&archive[..], 1, drop, &mut content).unwrap();
        assert_eq!(content, b"two");
        assert_eq!(list(&archive[..]).incomplete, None);
    }

    #[test]
    fn an_archive_that_is_cut_off_lists_its_start_and_gives_no_short_file() {
        let archive = packed(&[("a", b"one"), ("b", &[7; 3 << 20]), ("c", b"")]);
        assert_eq!(list(&archive[..]).entries.len(), 3);
        let cut = &archive[..2 << 20];
        let listing = list(cut);
        assert_eq!(listing.entries.len(), 2);
        assert!(listing.incomplete.unwrap().contains("damaged"));
        assert!(copy(cut, 0, drop, io::sink()).is_ok());
        assert!(copy(cut, 1, drop, io::sink()).is_err());
    }

    #[test]
    fn a_changed_byte_is_noticed() {
        let mut archive = packed(&[("a", &[7; 4096])]);
        archive[2000] = 8;
        assert!(list(&archive[..]).incomplete.unwrap().contains("damaged"));
    }

    #[test]
    fn a_huge_name_is_not_read_into_memory() {
        let listing = list(&packed(&[(&"n".repeat(2 << 20), b"")])[..]);
        assert!(listing.incomplete.unwrap().contains("larger than 1 MiB"));
    }
}
