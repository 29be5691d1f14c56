//! The history of metrics. A series has a small head and a log of measurements, which change in
//! one write, so a writer that has read both knows whether a measurement is already there.

use std::collections::HashSet;

use perflane_scheduler::BuildId;
use serde::de::DeserializeOwned;

use crate::base::{Error, Seen, decode, encode};
use crate::files::notify::Target;
use crate::ops::{Fleet, Update};
use crate::ports::store::Page;
use crate::records::keys::{self, Part, escape};
pub use crate::records::trends::{
    ChangeDetail, ChangePoint, DetailedMeasurement, MachineChange, Measurement, MeasurementDetail,
    Release, RevisionPlace, Series, SeriesDetail, SeriesName, Step, Triage, TriageState,
};
use crate::records::{Build, Kind};

/// Indexes.
pub(crate) const DUE: &str = "trends/due";
const PROJECTS: &str = "trends/projects";

const MEASUREMENTS_AT_ONCE: usize = 5_000;

pub(crate) fn due_key(id: &BuildId) -> String {
    format!("{DUE}/{}", escape(&id.0))
}

pub(crate) fn listeners_key(id: &BuildId) -> String {
    format!("{}/listeners", due_key(id))
}

/// A build's member of [`DUE`]. Dispatchers of format 1 record due builds even while they stand by,
/// and would drop units and ignore exclusions. They skip a member that has no `-`.
pub(crate) fn due_member(build: &Build) -> String {
    build.index_member().replacen('-', ":", 1)
}

fn head_key(id: &str) -> String {
    format!("trends/series/{}", escape(id))
}

fn log_key(id: &str) -> String {
    format!("{}/measurements", head_key(id))
}

fn detail_key(id: &str) -> String {
    format!("{}/detail", head_key(id))
}

fn project_key(project: &str, part: &str) -> String {
    format!("trends/project/{}/{part}", escape(project))
}

fn revision_key(project: &str, revision: &str) -> String {
    project_key(project, &format!("revision/{}", escape(revision)))
}

impl Update {
    /// Removes the mark that a build is due. Of several who try, one succeeds.
    pub fn settle_trends(&mut self, due: &Due) {
        let key = due_key(&due.build);
        self.write.guard(&key, Some("")).delete(key);
        self.write.delete(listeners_key(&due.build));
        self.write.remove(DUE, &due.member);
    }

    /// Replaces the head of a series and extends its log, unless it has changed since `old`.
    pub fn put_series(&mut self, old: Option<&Seen<Series>>, new: &Series, added: &[Measurement]) {
        let (id, name, write) = (new.name.id(), &new.name, &mut self.write);
        write.guard(head_key(&id), old.map(Seen::text));
        write.put(head_key(&id), encode(new));
        for measurement in added {
            write.append(log_key(&id), encode(measurement), None);
        }
        if old.is_none() {
            write.insert(PROJECTS, &name.project);
            write.insert(project_key(&name.project, "branches"), encode(&name.branch));
            write.insert(project_key(&name.project, "series"), encode(name));
        }
        if !new.changes.is_empty() {
            write.insert(project_key(&name.project, "changed"), &id);
        }
    }

    /// Like [`Update::put_series`], with the details of the series and of what is added.
    pub fn put_detailed_series(
        &mut self,
        old: Option<&Seen<Series>>,
        new: &Series,
        detail: &SeriesDetail,
        added: &[DetailedMeasurement],
    ) {
        self.put_series(old, new, &[]);
        self.uses_raised_format |= detail.unit.is_some()
            || !detail.notes.is_empty()
            || added.iter().any(|new| new.detail.threshold.is_some());
        let id = new.name.id();
        self.write.put(detail_key(&id), encode(detail));
        for measurement in added {
            self.write.append(log_key(&id), encode(measurement), None);
        }
    }

    /// Takes a build's measurements out of every point, or lets them count again. They stay in the
    /// logs.
    pub fn set_excluded(&mut self, project: &str, build: &BuildId, excluded: bool) {
        let index = project_key(project, "excluded");
        self.uses_raised_format |= excluded;
        if excluded {
            self.write.insert(index, &build.0);
        } else {
            self.write.remove(index, &build.0);
        }
    }

    /// Lets a measurement's revision and tag be found without a series.
    pub fn note_place(&mut self, project: &str, branch: Option<&str>, of: &Measurement) {
        let (branch, order, at) = (branch.map(str::to_owned), of.order, of.at);
        if let Some(tag) = of.tag.clone() {
            let branch = branch.clone();
            let release = encode(&Release { tag, branch, at });
            self.write.insert(project_key(project, "releases"), release);
        }
        if let Some(revision) = &of.revision {
            let place = encode(&RevisionPlace { branch, order, at });
            self.write.put(revision_key(project, revision), place);
        }
    }
}

/// A build that has ended and whose metrics may not be in the history yet.
pub struct Due {
    pub build: BuildId,
    member: String,
}

impl Fleet {
    async fn listed<T: DeserializeOwned>(&self, index: String) -> Result<Vec<T>, Error> {
        let members = self.store().members(&index, Page::ALL).await?;
        members.iter().map(|text| decode(&index, text)).collect()
    }

    /// Makes the `update` that ends a build mark it as due. The mark stays until its metrics are in
    /// the trends.
    pub(crate) async fn mark_trends_due(
        &self,
        build: &Build,
        update: &mut Update,
    ) -> Result<(), Error> {
        if build.origin.kind != Some(Kind::Patch) {
            update.write.put(due_key(&build.id), "");
            update.write.insert(DUE, due_member(build));
            if let Some(targets) = self.text(&keys::part(&build.id, Part::Callbacks)).await? {
                update.write.put(listeners_key(&build.id), targets);
            }
        }
        Ok(())
    }

    /// The `notify` targets of a build that is due.
    pub async fn listeners(&self, id: &BuildId) -> Result<Vec<Target>, Error> {
        let targets = self.get(&listeners_key(id)).await?;
        Ok(targets.map(Seen::into_record).unwrap_or_default())
    }

    /// Oldest first.
    pub async fn trends_due(&self) -> Result<Vec<Due>, Error> {
        let members = self.store().members(DUE, Page::ALL).await?;
        let due = |member: String| {
            let build = BuildId(member.split_once([':', '-'])?.1.to_owned());
            Some(Due { build, member })
        };
        Ok(members.into_iter().filter_map(due).collect())
    }

    pub async fn trend_projects(&self) -> Result<Vec<String>, Error> {
        Ok(self.store().members(PROJECTS, Page::ALL).await?)
    }

    pub async fn trend_branches(&self, project: &str) -> Result<Vec<Option<String>>, Error> {
        self.listed(project_key(project, "branches")).await
    }

    pub async fn series_names(&self, project: &str) -> Result<Vec<SeriesName>, Error> {
        self.listed(project_key(project, "series")).await
    }

    /// The ids of the series that have ever had a change.
    pub async fn changed_series(&self, project: &str) -> Result<Vec<String>, Error> {
        let index = project_key(project, "changed");
        Ok(self.store().members(&index, Page::ALL).await?)
    }

    /// Newest first, each tag once.
    pub async fn releases(&self, project: &str) -> Result<Vec<Release>, Error> {
        let mut releases: Vec<Release> = self.listed(project_key(project, "releases")).await?;
        releases.sort_by_key(|release| std::cmp::Reverse(release.at));
        let mut seen = HashSet::new();
        releases.retain(|release| seen.insert(release.tag.clone()));
        Ok(releases)
    }

    pub async fn revision_place(
        &self,
        project: &str,
        revision: &str,
    ) -> Result<Option<RevisionPlace>, Error> {
        let place = self.get(&revision_key(project, revision)).await?;
        Ok(place.map(Seen::into_record))
    }

    /// The heads of these series, in their order.
    pub async fn series(&self, ids: &[String]) -> Result<Vec<Option<Seen<Series>>>, Error> {
        let keys: Vec<_> = ids.iter().map(|id| head_key(id)).collect();
        self.get_all(&keys).await
    }

    /// The details of these series, in their order.
    pub async fn series_details(&self, ids: &[String]) -> Result<Vec<SeriesDetail>, Error> {
        let keys: Vec<_> = ids.iter().map(|id| detail_key(id)).collect();
        let details = self.get_all(&keys).await?.into_iter();
        Ok(details
            .map(|detail| detail.map(Seen::into_record).unwrap_or_default())
            .collect())
    }

    /// The builds whose measurements count in no point.
    pub async fn excluded_builds(&self, project: &str) -> Result<HashSet<BuildId>, Error> {
        let index = project_key(project, "excluded");
        let members = self.store().members(&index, Page::ALL).await?;
        Ok(members.into_iter().map(BuildId).collect())
    }

    /// In the order in which they were added.
    pub async fn measurements(&self, id: &str) -> Result<Vec<Measurement>, Error> {
        self.read_log(id).await
    }

    /// In the order in which they were added.
    pub async fn detailed_measurements(&self, id: &str) -> Result<Vec<DetailedMeasurement>, Error> {
        self.read_log(id).await
    }

    async fn read_log<T: DeserializeOwned>(&self, id: &str) -> Result<Vec<T>, Error> {
        let (key, mut all) = (log_key(id), Vec::new());
        loop {
            let after = all.len() as u64;
            let page = self.store().entries(&key, after, MEASUREMENTS_AT_ONCE);
            let page = page.await?;
            for entry in &page {
                all.push(decode(&key, &entry.value)?);
            }
            if page.len() < MEASUREMENTS_AT_ONCE {
                return Ok(all);
            }
        }
    }
}
