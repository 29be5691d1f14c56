//! The shipped files that differ. A file of settings also shows its changed lines.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;

use perflane_dsi::redact::Redactor;
use perflane_fleet::artifacts::ArtifactPath;
use perflane_fleet::bundle;
use perflane_formats::{Error as FileError, text};
use sha2::{Digest, Sha256};

use super::settings::changed_text;
use super::sides::Sides;
use super::view::{DifferenceKind, Ranked};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

const SETTINGS_ENDINGS: [&str; 5] = ["conf", "cnf", "cfg", "ini", "properties"];
const LARGEST_SETTINGS_FILE: u64 = 256 << 10;
const MOST_SETTINGS_FILES: usize = 200;

#[derive(PartialEq)]
struct File {
    digest: Vec<u8>,
    /// Only of a file of settings.
    text: Option<String>,
}

fn read(archive: &[u8]) -> Result<BTreeMap<String, File>, Error> {
    let no_room = |cause| FileError::new(std::env::temp_dir().display(), cause);
    let copy = tempfile::NamedTempFile::new().map_err(no_room)?;
    std::fs::write(&copy, archive).map_err(no_room)?;
    let (mut files, mut texts) = (BTreeMap::new(), 0);
    let add = |path: &Path, content: &mut dyn Read| -> io::Result<()> {
        let (mut hash, mut piece, mut pieces) = (Sha256::new(), Vec::new(), 0);
        let mut first = Vec::new();
        while (&mut *content)
            .take(LARGEST_SETTINGS_FILE)
            .read_to_end(&mut piece)?
            > 0
        {
            hash.update(&piece);
            (first, pieces) = (std::mem::take(&mut piece), pieces + 1);
        }
        let ending = path.extension().unwrap_or_default();
        let is_settings = pieces <= 1
            && texts < MOST_SETTINGS_FILES
            && SETTINGS_ENDINGS.iter().any(|e| ending == *e);
        texts += usize::from(is_settings);
        let (digest, text) = (
            hash.finalize().to_vec(),
            is_settings.then(|| text::decode_lossy(&first)),
        );
        files.insert(path.display().to_string(), File { digest, text });
        Ok(())
    };
    bundle::visit_files(copy.path(), add)?;
    Ok(files)
}

fn compare([theirs, ours]: &[Vec<u8>; 2]) -> Result<Vec<Ranked>, Error> {
    let (theirs, ours, redactor) = (read(theirs)?, read(ours)?, Redactor::default());
    let mut found = Vec::new();
    for path in BTreeSet::from_iter(theirs.keys().chain(ours.keys())) {
        let both = [theirs.get(path), ours.get(path)];
        let [before, after] = both.map(|file| file.map(|file| &file.digest));
        if before == after {
            continue;
        }
        found.push(
            match both.map(|file| Some(redactor.text(file?.text.as_ref()?))) {
                // With a line break, even a short file is compared line by line, which masks secrets.
                [Some(theirs), Some(ours)] => {
                    changed_text(path, [theirs, ours].map(|text| Some(text + "\n")))
                }
                _ => {
                    let digests = [before, after]
                        .map(|digest| Some(format!("sha256 {}", hex::encode(&digest?[..4]))));
                    Ranked::new(DifferenceKind::Source, path, digests)
                }
            },
        );
    }
    // The revision comes before the files that it changed.
    found.iter_mut().for_each(|one| one.weight = -1.0);
    Ok(found)
}

pub(super) async fn differences(
    dispatcher: &Dispatcher,
    sides: &Sides,
    notes: &mut Vec<String>,
) -> Result<Vec<Ranked>, Error> {
    let digests = [&sides.theirs, &sides.ours].map(|side| side.inputs.files.as_ref());
    if digests[0] == digests[1] {
        return Ok(Vec::new());
    }
    let mut archives = Vec::new();
    for digest in digests.into_iter().flatten() {
        archives.extend(
            dispatcher
                .read_artifact(&ArtifactPath::upload(digest), notes)
                .await?,
        );
    }
    let Ok(both) = <[Vec<u8>; 2]>::try_from(archives) else {
        let digests = digests.map(|digest| Some(format!("sha256 {:.8}", digest?.to_string())));
        return Ok(vec![Ranked::new(DifferenceKind::Source, "files", digests)]);
    };
    let compared = tokio::task::spawn_blocking(move || compare(&both)).await;
    compared.expect("comparing files does not panic")
}
