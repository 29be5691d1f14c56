//! Reads what lies beside a build file: its lists of tests and the files that it ships.

use std::path::{Path, PathBuf};

use perflane_fleet::build_file::{BuildFile, TestSource};
use perflane_fleet::bundle::{Instead, Selection};
use perflane_formats::{Error as FileError, test_list};
use tempfile::{NamedTempFile, TempPath};

use super::Submission;
use super::check::chosen;
use super::listing::list;
use crate::error::Error;

/// The largest request body, other than an upload.
pub(crate) const MOST_BODY_BYTES: usize = 64 << 20;
pub(crate) const MOST_UPLOAD_BYTES: u64 = 16 << 30;

pub struct Gathered {
    pub submission: Submission,
    /// The build's `files`, to be uploaded and then named in the submission.
    pub bundle: Option<TempPath>,
    /// A local build of the product, to be uploaded likewise.
    pub binary: Option<PathBuf>,
}

impl Gathered {
    /// Refuses what the API would, before any of it is sent.
    pub fn check_size(&self) -> Result<(), Error> {
        let body = serde_json::to_vec(&self.submission).expect("its keys are text");
        if body.len() > MOST_BODY_BYTES {
            let most = MOST_BODY_BYTES >> 20;
            let cause = format!("a build with its lists of tests may be at most {most} MiB");
            return Err(Error::Request(cause));
        }
        let uploads = [
            ("`files`", self.bundle.as_deref()),
            ("--binary", self.binary.as_deref()),
        ];
        for (name, path) in uploads {
            let size = path.and_then(|path| path.metadata().ok());
            if size.is_some_and(|size| size.len() > MOST_UPLOAD_BYTES) {
                let most = MOST_UPLOAD_BYTES >> 30;
                let cause = format!("{name}: an upload may be at most {most} GiB");
                return Err(Error::Request(cause));
            }
        }
        Ok(())
    }
}

/// What to do about `tests_cmd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Run,
    /// Counts the command as one test, for a check that must run nothing.
    Assume,
}

/// Completes `submission` from the directory `base`. It blocks.
pub fn gather(
    mut submission: Submission,
    base: &Path,
    listing: Listing,
) -> Result<Gathered, Error> {
    let file = BuildFile::parse(&submission.build_file, submission.file_name())?;
    for task in chosen(&file, &submission.only_tasks)? {
        if submission.tests.contains_key(&task.name) {
            continue;
        }
        let tests = match task.plain.as_ref().map(|plain| &plain.tests) {
            None | Some(TestSource::Listed(_)) => continue,
            Some(TestSource::File(path)) => {
                let read = test_list::read(base.join(path));
                read.map_err(|cause| task.error("tests_from", cause))?
            }
            Some(TestSource::Command(command)) => match listing {
                Listing::Run => list(task, command, base)?,
                Listing::Assume => vec![command.clone()],
            },
        };
        submission.tests.insert(task.name.clone(), tests);
    }
    let bundle = (!file.files.is_empty()).then(|| pack_files(&file, base, &|_| None));
    Ok(Gathered {
        submission,
        bundle: bundle.transpose()?,
        binary: None,
    })
}

/// Packs the build's `files`, which are relative to `base`. It blocks.
pub fn pack_files(file: &BuildFile, base: &Path, instead: Instead) -> Result<TempPath, Error> {
    let mut selection = Selection::new(base);
    for (index, entry) in file.files.iter().enumerate() {
        selection.add(entry).map_err(|cause| {
            let place = file.place(&format!("files.{index}"));
            place.error(format!("cannot ship {cause}"))
        })?;
    }
    if selection.is_empty() {
        let cause = "`files` has only exclusions; also list what to ship, such as `.`";
        return Err(file.place("files").error(cause).into());
    }
    let no_room = |cause| FileError::new(std::env::temp_dir().display(), cause);
    let archive = NamedTempFile::new().map_err(no_room)?.into_temp_path();
    selection.pack_with(&archive, instead)?;
    Ok(archive)
}
