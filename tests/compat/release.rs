//! The folders of `releases/`.

use std::fs;
use std::path::PathBuf;

use crate::rig::shipped;
use crate::surface::Surface;

pub(crate) struct Release {
    pub(crate) folder: PathBuf,
    /// Whether `freeze.py` is recording this release.
    freezing: bool,
}

impl Release {
    pub(crate) fn all() -> Vec<Self> {
        let freezing = std::env::var_os("PERFLANE_FREEZE");
        let entries = fs::read_dir(shipped("tests/compat/releases")).unwrap();
        let folders = entries.map(|entry| entry.unwrap().path());
        let release = |folder: PathBuf| Self {
            freezing: folder.file_name() == freezing.as_deref(),
            folder,
        };
        let all: Vec<_> = folders.filter(|path| path.is_dir()).map(release).collect();
        assert!(!all.is_empty(), "no release is frozen");
        all
    }

    /// Fails if `today` breaks what the release's `file` holds.
    pub(crate) fn assert_kept(&self, file: &str, today: &Surface) {
        let path = self.folder.join(file);
        if self.freezing && !path.exists() {
            assert_eq!(&Surface::parse(&today.to_string()), today);
            fs::write(&path, today.to_string()).unwrap();
        }
        let name = path.display();
        let frozen = fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{name}: {cause}"));
        assert!(!frozen.is_empty(), "{name} is empty");
        let breaks = Surface::parse(&frozen).breaks(today).join("\n");
        assert!(
            breaks.is_empty(),
            "these changes break {name} (see docs/compatibility.md):\n{breaks}"
        );
    }
}
