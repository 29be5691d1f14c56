//! Keeping what a unit produced: short output in its result, all else among the artifacts.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, Instant};

use perflane_dsi::{Error, Observed, Result};
use perflane_fleet::Backoff;
use perflane_fleet::artifacts::ArtifactPath;
use perflane_fleet::records::{Log, Observation};

use super::StageRunner;
use crate::runner::Assignment;

/// A result stays in the store's memory, so it holds no more output than this.
const TAIL_BYTES: usize = 2_048;
/// All workers share the artifacts, so another attempt would only repeat the test and fail alike.
const STORE_WITHIN: Duration = Duration::from_secs(300);

/// The end of a file, and whether that is less than all of it.
pub(crate) fn tail_of(path: &Path) -> io::Result<(String, bool)> {
    let mut file = File::open(path)?;
    let skipped = file.metadata()?.len().saturating_sub(TAIL_BYTES as u64);
    file.seek(SeekFrom::Start(skipped))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES as u64).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
    Ok(match text.split_once('\n') {
        Some((_, whole_lines)) if skipped > 0 && !whole_lines.is_empty() => {
            (whole_lines.to_owned(), true)
        }
        _ => (text, skipped > 0),
    })
}

/// The end of `text`.
pub(super) fn shortened(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..]
}

impl StageRunner {
    /// None if there was no output.
    pub(super) async fn keep_log(
        &self,
        unit: &Assignment<'_>,
        name: &str,
        file: &Path,
    ) -> Result<Option<Log>> {
        let (tail, has_more) = match tail_of(file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            found => found.map_err(|cause| Error::infrastructure(cause).within(file.display()))?,
        };
        let whole = match has_more {
            true => Some(self.keep(unit, &format!("{name}.log"), file).await?),
            false => None,
        };
        Ok((!tail.is_empty()).then_some(Log { tail, whole }))
    }

    pub(super) async fn keep_archive(
        &self,
        unit: &Assignment<'_>,
        dir: &Path,
    ) -> Result<ArtifactPath> {
        let archive = self.scratch.file("archive.tar.gz");
        perflane_dsi::pack(&self.context, dir, &archive).await?;
        self.keep(unit, "work.tar.gz", &archive).await
    }

    /// `index` is the test's place in its unit.
    pub(super) async fn keep_observed(
        &self,
        unit: &Assignment<'_>,
        index: usize,
        observed: &Observed,
    ) -> Result<Observation> {
        let keep = async |name: &str, contents: &[u8]| {
            let file = self.scratch.file(name);
            std::fs::write(&file, contents).map_err(Error::infrastructure)?;
            let kept = self.keep(unit, &format!("{index}-{name}"), &file).await;
            kept.map(Some)
        };
        let (mut kept, telemetry) = (Observation::default(), &observed.telemetry);
        (kept.hosts, kept.versions) = (telemetry.summary(), observed.versions.clone());
        if telemetry.has_detail() {
            kept.telemetry = keep("telemetry.json", telemetry.to_json().as_bytes()).await?;
        }
        if let Some(profile) = observed.profile.clone() {
            kept.profile = keep("profile.folded", profile.to_folded().as_bytes()).await?;
            let title = unit.planned.unit.tests[index].clone();
            let drawn = tokio::task::spawn_blocking(move || profile.flame_graph(&title)).await;
            match drawn.map_err(io::Error::from).flatten() {
                Ok(graph) => kept.flame_graph = keep("flame.svg", &graph).await?,
                Err(cause) => tracing::warn!("cannot draw a flame graph: {cause}"),
            }
        }
        Ok(kept)
    }

    async fn keep(&self, unit: &Assignment<'_>, name: &str, file: &Path) -> Result<ArtifactPath> {
        self.store(unit, unit.artifact(name), file).await
    }

    /// Tries for some minutes.
    pub(super) async fn store(
        &self,
        unit: &Assignment<'_>,
        path: ArtifactPath,
        file: &Path,
    ) -> Result<ArtifactPath> {
        let (started, mut backoff) = (Instant::now(), None);
        while let Err(error) = self.artifacts.put(&path, file).await {
            if started.elapsed() > STORE_WITHIN || unit.cancel.is_cancelled() {
                return Err(Error::infrastructure(error));
            }
            let backoff = backoff.get_or_insert_with(|| {
                tracing::warn!("{error}; trying again for up to {STORE_WITHIN:?}");
                Backoff::new(Duration::from_millis(100), Duration::from_secs(10))
            });
            unit.cancel.run_until_cancelled(backoff.pause()).await;
        }
        Ok(path)
    }
}
