//! Which files a build's `files` names.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::{BundleError, Filter, Instead, at, ignored, pack_filtered, place_of};

/// Files and directories to ship, less the exclusions and what git ignores below them.
pub struct Selection<'a> {
    base: &'a Path,
    entries: Vec<String>,
    exclusions: Vec<Exclusion>,
    ignored: HashSet<PathBuf>,
}

struct Exclusion {
    glob: GlobMatcher,
    only_directories: bool,
}

impl<'a> Selection<'a> {
    pub fn new(base: &'a Path) -> Self {
        Self {
            base,
            entries: Vec::new(),
            exclusions: Vec::new(),
            ignored: HashSet::new(),
        }
    }

    /// Adds a path relative to the base, or `!pattern`. A file may have such a name too.
    pub fn add(&mut self, entry: &str) -> Result<(), BundleError> {
        let path = self.base.join(entry);
        match (path.metadata(), entry.strip_prefix('!')) {
            (Ok(_), _) => self.entries.push(entry.to_owned()),
            (Err(_), Some(pattern)) => {
                let exclusion = Exclusion::new(pattern).map_err(io::Error::other);
                self.exclusions.push(exclusion.map_err(at(entry.as_ref()))?);
            }
            (Err(cause), None) => return Err(at(&path)(cause)),
        }
        Ok(())
    }

    /// Whether nothing but exclusions has been added.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The same files always give the same bytes.
    pub fn pack(self, archive: &Path) -> Result<(), BundleError> {
        self.pack_with(archive, &|_| None)
    }

    pub fn pack_with(mut self, archive: &Path, instead: Instead) -> Result<(), BundleError> {
        let entries = std::mem::take(&mut self.entries);
        pack_filtered(self.base, &entries, archive, &mut self, instead)
    }
}

impl Filter for Selection<'_> {
    fn keeps(&mut self, found: &walkdir::DirEntry, place: &Path) -> bool {
        let (path, is_directory) = (found.path(), found.file_type().is_dir());
        let is_named = found.depth() == 0;
        let excludes =
            |e: &Exclusion| (is_directory || !e.only_directories) && e.glob.is_match(place);
        if is_named {
            self.ignored.clear();
        } else if self.ignored.contains(path) || self.exclusions.iter().any(excludes) {
            return false;
        }
        // A submodule has rules of its own, and git does not look into it from outside.
        if is_directory && (is_named || path.join(".git").exists()) {
            self.ignored.extend(ignored::below(path));
        }
        true
    }
}

impl Exclusion {
    /// As in `.gitignore`, a pattern with no slash before its end matches at any depth.
    fn new(pattern: &str) -> Result<Self, String> {
        let path = pattern.trim_end_matches('/');
        let depth = if path.contains('/') { "" } else { "**/" };
        let place = place_of(path.trim_start_matches('/').as_ref());
        if place.as_os_str().is_empty() {
            return Err("an exclusion needs a pattern after the `!`".to_owned());
        }
        let glob = format!("{depth}{}", place.display());
        let glob = GlobBuilder::new(&glob).literal_separator(true).build();
        Ok(Self {
            glob: glob.map_err(|e| e.kind().to_string())?.compile_matcher(),
            only_directories: pattern.ends_with('/'),
        })
    }
}
