//! Whose version of a build's `files` each step gets.
//!
//! A build that reads its revision fetches that code itself, and its files are the benchmark. In
//! one that does not, the files are the code.

use std::io::Read;
use std::path::Path;

use perflane_dispatcher::intake;
use perflane_dsi::library::Library;
use perflane_fleet::artifacts::Digest;
use perflane_fleet::bundle;

use super::revisions::Range;
use crate::checkout::Tree;
use crate::client::Client;
use crate::console::note;
use crate::failure::Failure;
use crate::submitting::LocalBuild;

const NAMES_OF_THE_REVISION: [&str; 3] = ["PERFLANE_REVISION", "runtime.revision", "runtime.yml"];
/// Of all revisions' files together.
const MOST_BYTES: u64 = 2 << 30;
/// A larger file is no script.
const LARGEST_SCRIPT: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum FilesFrom {
    Checkout,
    Revision,
}

pub(super) enum Files {
    OfCheckout,
    OfRevision(Tree),
}

impl Files {
    pub(super) fn choose(
        chosen: Option<FilesFrom>,
        build: &LocalBuild,
        range: &Range,
        library: &Library,
    ) -> Result<Self, Failure> {
        let has_files = build.gathered.bundle.is_some();
        if chosen == Some(FilesFrom::Checkout) {
            return Ok(Self::OfCheckout);
        }
        if chosen.is_none() && reads_revision(build, library)? {
            if has_files && range.is_in_checkout {
                note("the build reads its revision, so every step gets the checkout's `files`");
            }
            return Ok(Self::OfCheckout);
        }
        match (
            Tree::new()?.filter(|_| has_files && range.is_in_checkout),
            chosen,
        ) {
            (Some(tree), _) => Ok(Self::OfRevision(tree)),
            (None, Some(_)) => Err(Failure::bad_input(
                "--files-from revision needs a build with `files`, and a checkout with the revisions",
            )),
            (None, None) => {
                warn_of_sameness();
                Ok(Self::OfCheckout)
            }
        }
    }

    /// Gives the upload that all steps share, after it has given each revision any of its own.
    pub(super) async fn upload(
        &self,
        client: &Client,
        build: &LocalBuild,
        range: &mut Range,
    ) -> Result<Option<Digest>, Failure> {
        let tree = match (self, &build.gathered.bundle) {
            (_, None) => return Ok(None),
            (Self::OfCheckout, Some(bundle)) => return client.upload(bundle).await.map(Some),
            (Self::OfRevision(tree), Some(_)) => tree,
        };
        let count = range.revisions.len() as u64;
        note(format!(
            "each step gets `files` as its revision has them; packing {count} revisions"
        ));
        for revision in &mut range.revisions {
            tree.switch_to(&revision.revision)?;
            let instead = |path: &Path| tree.version_of(path);
            let archive = intake::pack_files(&build.written, &build.directory, &instead)?;
            let size = archive.metadata().map_err(Failure::infrastructure)?.len();
            if size * count > MOST_BYTES {
                return Err(Failure::bad_input(format!(
                    "the `files` of {count} revisions would take over {} GiB; ship fewer, or have \
                     the build fetch the code of $PERFLANE_REVISION",
                    MOST_BYTES >> 30
                )));
            }
            revision.files = Some(client.upload(&archive).await?);
        }
        if range
            .revisions
            .windows(2)
            .all(|two| two[0].files == two[1].files)
        {
            warn_of_sameness();
        }
        note_untracked(build, tree);
        Ok(range.revisions.last().and_then(|last| last.files.clone()))
    }
}

fn warn_of_sameness() {
    note(
        "warning: the build does not read $PERFLANE_REVISION and has no `files` that differ by \
         revision; unless a program that it runs reads it, every step runs the same code",
    );
}

/// They are left out because one may be a program that was built from the checkout.
fn note_untracked(build: &LocalBuild, tree: &Tree) {
    let entries = build.written.files.iter();
    let real = entries.filter_map(|entry| build.directory.join(entry).canonicalize().ok());
    let mut tracked = real.filter(|path| tree.version_of(path).is_some());
    if let Some(name) = tracked.find_map(|directory| Tree::untracked_below(&directory)) {
        note(format!(
            "untracked files such as {name} are shipped only if `files` names them"
        ));
    }
}

fn reads_revision(build: &LocalBuild, library: &Library) -> Result<bool, Failure> {
    let submission = &build.gathered.submission;
    // The dispatcher reports a build that fails this check, and may have a larger library.
    let checked = intake::check(submission, library).ok();
    let texts = submission.set.values().chain([&submission.build_file]);
    let is_in = |text: &str| NAMES_OF_THE_REVISION.iter().any(|name| text.contains(name));
    let mut is_read = texts.map(String::as_str).any(is_in)
        || checked.is_some_and(|all| NAMES_OF_THE_REVISION.iter().any(|name| all.mentions(name)));
    if let Some(archive) = build.gathered.bundle.as_ref().filter(|_| !is_read) {
        let visited = bundle::visit_files(archive, |_, content| {
            let mut start = Vec::new();
            content.take(LARGEST_SCRIPT).read_to_end(&mut start)?;
            is_read |= is_in(&String::from_utf8_lossy(&start));
            Ok(())
        });
        visited.map_err(Failure::infrastructure)?;
    }
    Ok(is_read)
}
