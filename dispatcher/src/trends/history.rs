//! Reads the measurements of a series from the store.

use std::collections::HashSet;

use perflane_fleet::trends::{DetailedMeasurement, SeriesName};
use perflane_scheduler::BuildId;

use super::rules::history::{History, take_out};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

impl Dispatcher {
    /// As they were stored, less those of `excluded` builds.
    pub(super) async fn counted(
        &self,
        name: &SeriesName,
        excluded: &HashSet<BuildId>,
    ) -> Result<Vec<DetailedMeasurement>, Error> {
        let mut log = self.fleet.detailed_measurements(&name.id()).await?;
        take_out(&mut log, excluded);
        Ok(log)
    }

    pub(super) async fn history_of(
        &self,
        name: &SeriesName,
        excluded: &HashSet<BuildId>,
    ) -> Result<History, Error> {
        let log = self.fleet.detailed_measurements(&name.id()).await?;
        Ok(History::new(name, log, excluded))
    }
}
