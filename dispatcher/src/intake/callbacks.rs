//! Whom a build calls back: those that its file, its submitter and its route name.

use perflane_fleet::lanes::{Facts, LanesFile};
use perflane_fleet::notify::Target;

use super::Checked;
use crate::error::Error;

const MOST_CALLBACKS: usize = 20;

impl Checked {
    /// Refuses a host that may not be called, so that the error reaches the submitter.
    pub fn callbacks(&self, lanes: &LanesFile) -> Result<Vec<Target>, Error> {
        if self.attended {
            return Ok(Vec::new());
        }
        if self.notify.len() > MOST_CALLBACKS {
            let cause = format!("a build can notify at most {MOST_CALLBACKS} receivers");
            return Err(Error::Request(cause));
        }
        for (target, place) in &self.notify {
            lanes.notify.check(target).map_err(|cause| match place {
                Some(place) => place.error(cause).into(),
                None => Error::Request(cause),
            })?;
        }
        let route = lanes.route(&Facts::from(&self.origin));
        let route = route.filter(|_| self.lane.is_none());
        let own = self.notify.iter().map(|(target, _)| target);
        let mut callbacks = Vec::new();
        for target in own.chain(route.into_iter().flat_map(|route| &route.notify)) {
            let mut target = target.clone();
            target.url = target.url.or_else(|| self.build_url.clone());
            if target.url.is_some() && !callbacks.contains(&target) {
                callbacks.push(target);
            }
        }
        Ok(callbacks)
    }
}
