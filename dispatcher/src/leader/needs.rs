//! Says which feature or label a waiting build lacks. To the scheduler, both are labels.

use perflane_fleet::records::{Abilities, Activity, Features};
use perflane_scheduler::{BuildOverview, Labels, Overview, Wait};

use super::mirror::{Mirror, OpenBuild};

impl Mirror {
    pub(super) fn explain_needs(&self, overview: &mut Overview) {
        for shown in &mut overview.builds {
            let build = self.builds.get(&shown.id).filter(|b| !b.needs.is_empty());
            if let Some(cause) = build.and_then(|build| self.cause(build, shown.waits.as_ref()?)) {
                shown.waits = Some(Wait::Other { cause });
            }
        }
        // The scheduler takes these for cancelled, and leaves out those that are not planned.
        let is_hidden = |build: &&OpenBuild| {
            let is_queued = build.record.planned_at.is_none() && build.record.cancelled.is_none();
            is_queued && !Features::supported().covers(&build.needs)
        };
        for build in self.builds.values().filter(is_hidden) {
            let lane = build.record.lane.clone();
            let ahead = overview.builds.iter().filter(|other| other.lane == lane);
            overview.builds.push(BuildOverview {
                id: build.record.id.clone(),
                position: ahead.count() as u32 + 1,
                lane,
                running_jobs: 0,
                waiting_jobs: 0,
                waits: self
                    .cause(build, &Wait::Cancelled)
                    .map(|cause| Wait::Other { cause }),
                finishes_at: None,
            });
        }
    }

    /// None if the scheduler's own reason, `waits`, says it all.
    fn cause(&self, build: &OpenBuild, waits: &Wait) -> Option<String> {
        let (needs, unknown) = (&build.needs, build.needs.unsupported());
        let serving = self.workers.values().filter(|worker| {
            worker.record.activity != Activity::Draining && worker.record.serves(&build.record.lane)
        });
        let mut upgraded = serving.map(|worker| worker.abilities.features.covers(needs));
        match waits {
            _ if build.record.cancelled.is_some() => None,
            _ if !unknown.is_empty() => Some(format!(
                "it needs {unknown}, which the leader lacks; upgrade the dispatchers"
            )),
            Wait::WorkersBusy if upgraded.any(|is_upgraded| !is_upgraded) => Some(format!(
                "it needs {needs}, and every upgraded worker of its lane is busy"
            )),
            Wait::NoWorker => {
                let missing = self.scheduler.missing_labels(&build.record.id)?;
                let upgraded: Vec<_> = upgraded.collect();
                match upgraded.is_empty() || upgraded.contains(&true) {
                    true => lacking(&missing, needs),
                    false => Some(format!(
                        "it needs {needs}, which no worker of its lane has; upgrade a worker"
                    )),
                }
            }
            _ => None,
        }
    }
}

/// None if all that is `missing` stands for `needs`.
fn lacking(missing: &Labels, needs: &Features) -> Option<String> {
    let labels = needs.beside(&Labels::NONE).lacks(missing);
    let hint = match labels.get(Abilities::EC2) {
        Some(_) => "; a worker has it if it is built with the feature `aws` or has --hosts",
        None => "",
    };
    match labels.len() {
        0 => None,
        1 => Some(format!(
            "no worker that could take it has the label {labels}{hint}"
        )),
        _ => Some(format!(
            "no worker that could take it has the labels {labels}{hint}"
        )),
    }
}
