//! Removing what is older than the lanes file says to keep. Durations and trends are never removed.
//!
//! Files go before the record that names them, so a sweep that is cut off leaves no file that a
//! later one would not find.

use std::time::Duration;

use perflane_scheduler::Timestamp;
use serde::{Deserialize, Serialize};

use crate::artifacts::{ArtifactError, ArtifactPath, Artifacts};
use crate::keys::{self, Part};
use crate::records::Build;
use crate::store::Page;
use crate::stored::encode;
use crate::{Error, Lead, Seen, Update, now};

const DAY: Duration = Duration::from_secs(86_400);
const BUILDS_AT_ONCE: usize = 200;

/// How long things are kept after their build has ended. None is for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Retention {
    /// Results, with the end of each test's output.
    #[serde(with = "age")]
    pub builds: Option<Duration>,
    /// Work directories, whole logs and uploads. They never outlast their build.
    #[serde(with = "age")]
    pub artifacts: Option<Duration>,
}

/// An age as the lanes file has it.
pub mod age {
    use std::time::Duration;

    use perflane_formats::duration;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    const FOREVER: &str = "forever";
    pub(crate) const RULE: &str = "write an age with its unit, like 30d, or `forever`";

    pub fn format(age: Option<Duration>) -> String {
        age.map_or(FOREVER.to_owned(), duration::format)
    }

    pub(super) fn serialize<S: Serializer>(
        age: &Option<Duration>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.serialize_str(&format(*age))
    }

    /// A bare number would be seconds, as elsewhere, and whoever writes one here means days.
    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Duration>, D::Error> {
        let text = String::deserialize(from)?;
        match duration::parse(&text) {
            _ if text.eq_ignore_ascii_case(FOREVER) => Ok(None),
            Ok(age) if !age.is_zero() && text.trim().parse::<f64>().is_err() => Ok(Some(age)),
            _ => Err(Error::custom(format!("`{text}` will not do; {RULE}"))),
        }
    }
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            builds: Some(90 * DAY),
            artifacts: Some(30 * DAY),
        }
    }
}

impl Retention {
    /// The age at which anything is first removed.
    pub fn shortest(&self) -> Option<Duration> {
        self.builds.into_iter().chain(self.artifacts).min()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SweepError {
    #[error(transparent)]
    Fleet(#[from] Error),
    #[error(transparent)]
    Artifacts(#[from] ArtifactError),
}

/// What one sweep removed.
#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Swept {
    pub builds: usize,
    pub files: usize,
}

fn is_older(at: Timestamp, age: Duration) -> bool {
    now().since(at) > age
}

impl Lead {
    pub async fn sweep(&self, keep: Retention, artifacts: &Artifacts) -> Result<Swept, SweepError> {
        let mut swept = Swept::default();
        let Some(shortest) = keep.shortest() else {
            return Ok(swept);
        };
        let mut beyond = None;
        loop {
            let page = Page {
                beyond: beyond.as_deref(),
                limit: BUILDS_AT_ONCE,
                descending: false,
            };
            let members = self.fleet().store().members(keys::BUILDS, page).await;
            let mut members = members.map_err(Error::from)?;
            let builds = self.fleet().indexed_builds(&members).await?;
            for build in &builds {
                let Some(ended) = build.ended.filter(|ended| is_older(ended.at, shortest)) else {
                    continue;
                };
                if !build.artifacts_expired {
                    let folder = ArtifactPath::of_build(&build.id);
                    swept.files += artifacts.remove_folder(&folder).await?;
                }
                if keep.builds.is_some_and(|age| is_older(ended.at, age)) {
                    swept.builds += usize::from(self.delete_build(build).await?);
                } else if !build.artifacts_expired {
                    self.mark_expired(build).await?;
                }
            }
            let young = |build: &Seen<Build>| !is_older(build.accepted_at, shortest);
            beyond = members.pop();
            if beyond.is_none() || builds.last().is_some_and(young) {
                break;
            }
        }
        swept.files += self.sweep_uploads(shortest, artifacts).await?;
        Ok(swept)
    }

    async fn mark_expired(&self, old: &Seen<Build>) -> Result<(), Error> {
        let (mut new, mut update) = (Build::clone(old), Update::default());
        new.artifacts_expired = true;
        let key = keys::build(&old.id);
        update.write.guard(&key, Some(old.text()));
        update.write.put(key, encode(&new));
        self.commit(update).await.map(drop)
    }

    /// False while its metrics are not yet in the trends.
    async fn delete_build(&self, build: &Seen<Build>) -> Result<bool, Error> {
        let (id, mut update) = (&build.id, Update::default());
        let write = &mut update.write;
        write.guard(crate::trends::due_key(id), None);
        if let Some(submission) = self.fleet().text(&keys::part(id, Part::Submission)).await? {
            write.delete(submission);
        }
        for key in keys::accepted_parts(build) {
            write.delete(key);
        }
        write.delete(keys::part(id, Part::Tally));
        write.delete_log(keys::part(id, Part::Journal));
        write.delete(keys::build(id));
        write.remove(keys::BUILDS, build.index_member());
        self.commit(update).await
    }

    /// Builds share uploads, so each goes by when it was last sent, and stays while one needs it.
    async fn sweep_uploads(
        &self,
        age: Duration,
        artifacts: &Artifacts,
    ) -> Result<usize, SweepError> {
        let mut old = artifacts.list(&ArtifactPath::uploads()).await?;
        old.retain(|(path, stored_at)| path.is_upload() && is_older(*stored_at, age));
        if old.is_empty() {
            return Ok(0);
        }
        for build in self.fleet().open_builds().await? {
            for digest in self.fleet().inputs(&build.id).await?.uploads() {
                old.retain(|(path, _)| *path != ArtifactPath::upload(digest));
            }
        }
        for (path, _) in &old {
            artifacts.remove(path).await?;
        }
        Ok(old.len())
    }
}
