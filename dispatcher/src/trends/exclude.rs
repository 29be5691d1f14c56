//! Takes a build's points out of the history, and puts them back.

use futures::future::try_join_all;
use perflane_fleet::Update;
use perflane_fleet::trends::SeriesName;
use perflane_scheduler::BuildId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::SERIES_AT_ONCE;
use super::record::{Addition, add};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

/// Whether a build's measurements count.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Exclusion {
    pub build: String,
    pub excluded: bool,
    /// How many series have a measurement of the build.
    pub series: usize,
}

impl Dispatcher {
    /// Doing it again finishes what a dispatcher that died left half done.
    pub(crate) async fn set_excluded(
        &self,
        id: &BuildId,
        excluded: bool,
    ) -> Result<Exclusion, Error> {
        let names = self.series_of(id).await?;
        let Some(project) = names.first().map(|name| name.project.clone()) else {
            self.build(id).await?;
            return Err(Error::Conflict(format!(
                "build {id} has no point in the history; only a mainline build that ended with metrics has any"
            )));
        };
        let mut update = Update::default();
        update.set_excluded(&project, id, excluded);
        self.fleet.commit(update).await?;
        let refresh = |name| Addition {
            name,
            measurements: Vec::new(),
        };
        let refreshes: Vec<_> = names.into_iter().map(refresh).collect();
        add(&self.fleet, &project, &refreshes, None).await?;
        Ok(Exclusion {
            build: id.to_string(),
            excluded,
            series: refreshes.len(),
        })
    }

    /// Points outlive their build, so without its record every project is searched.
    async fn series_of(&self, id: &BuildId) -> Result<Vec<SeriesName>, Error> {
        let origin = self
            .fleet
            .build(id)
            .await?
            .map(|build| build.into_record().origin);
        let projects = match &origin {
            Some(origin) => vec![origin.project.clone()],
            None => self.fleet.trend_projects().await?,
        };
        let mut found = Vec::new();
        for project in projects {
            let mut names = self.fleet.series_names(&project).await?;
            names.retain(|name| {
                origin
                    .as_ref()
                    .is_none_or(|origin| origin.branch == name.branch)
            });
            for names in names.chunks(SERIES_AT_ONCE) {
                let ids: Vec<_> = names.iter().map(SeriesName::id).collect();
                let logs = try_join_all(ids.iter().map(|id| self.fleet.measurements(id))).await?;
                for (name, log) in names.iter().zip(logs) {
                    if log.iter().any(|m| m.build.as_ref() == Some(id)) {
                        found.push(name.clone());
                    }
                }
            }
        }
        Ok(found)
    }
}
