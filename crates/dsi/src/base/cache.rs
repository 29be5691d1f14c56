//! Files that a worker keeps on its own disk for as long as tasks go on using them.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Longer than any one job uses a file.
const KEEP_UNUSED: Duration = Duration::from_secs(48 * 3600);

/// Marks a cached file as used, and tells whether it is there.
pub fn touch(path: &Path) -> bool {
    let touched = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    touched.is_ok()
}

/// Readies `folder` for one more file, by deleting those that have long been unused.
pub fn make_room(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(folder)?.flatten() {
        let used = entry.metadata().and_then(|file| file.modified());
        if used.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEEP_UNUSED)) {
            // Another worker may have done this at the same time.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_that_are_long_unused_go() {
        let folder = tempfile::tempdir().unwrap();
        let [used, unused] = ["used", "unused"].map(|name| {
            let path = folder.path().join(name);
            let file = File::create(&path).unwrap();
            file.set_modified(SystemTime::now() - 2 * KEEP_UNUSED)
                .unwrap();
            path
        });
        assert!(touch(&used));

        make_room(folder.path()).unwrap();

        assert!(used.exists() && !touch(&unused));
    }
}
