//! From a request to a stored bisection.

use std::collections::HashSet;

use perflane_fleet::Update;
use perflane_fleet::build_file::check_name;
use perflane_fleet::records::{BisectionId, Unit};
use perflane_formats::did_you_mean;
use perflane_scheduler::{BuildId, LaneName};
use sha2::{Digest, Sha256};

use crate::bisection::{
    BisectChange, BisectRequest, Bisection, BisectionStatus, BisectionView, Plan, Revision, Stored,
    Wanted,
};
use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::intake::{Submitter, Template};
use crate::trends::Regression;

const MOST_REVISIONS: usize = 10_000;

pub(super) fn check_revisions(revisions: &[Revision]) -> Result<(), Error> {
    let refuse = |cause: String| Err(Error::Request(cause));
    if !(2..=MOST_REVISIONS).contains(&revisions.len()) {
        let count = revisions.len();
        return refuse(format!(
            "a bisection takes 2 to {MOST_REVISIONS} revisions, not {count}"
        ));
    }
    let mut seen = HashSet::new();
    for (number, Revision { revision, .. }) in (1..).zip(revisions) {
        if let Err(rule) = check_name(revision) {
            return refuse(format!("revision {number} {rule}"));
        }
        if !seen.insert(revision) {
            return refuse(format!("revision `{revision}` is listed twice"));
        }
    }
    Ok(())
}

/// A step runs only what can report the metric.
pub(super) fn keep_wanted_units(template: &mut Template, wanted: &Wanted) -> Result<(), Error> {
    let (tasks, units) = (&template.inputs.tasks, &mut template.units);
    units.retain(|unit| {
        let task = &tasks[unit.task as usize];
        wanted.is_in_task(&task.name, task.variant.as_deref())
    });
    let has_test = |unit: &Unit| unit.tests.iter().any(|test| wanted.is_in_test(test));
    if !units.iter().any(has_test) {
        let tests = units.iter().flat_map(|unit| &unit.tests);
        return Err(Error::Request(match &wanted.test {
            Some(test) => format!(
                "the build has no test `{test}`{}",
                did_you_mean(test, tests)
            ),
            None => "every task has `batch`, and a batch reports no metrics".into(),
        }));
    }
    units.retain(has_test);
    Ok(())
}

/// Requests with the same idempotency key get the same id, and so make one bisection.
fn id_for(idempotency_key: Option<&str>) -> BisectionId {
    let of_key = idempotency_key.map(|key| hex::encode(&Sha256::digest(key)[..6]));
    let id = of_key.and_then(|name| BisectionId::parse(&format!("bisect-{name}")));
    id.unwrap_or_else(BisectionId::random)
}

impl Dispatcher {
    /// What looks wrong in the build is among the `notes` of the answer.
    pub(crate) async fn bisect(
        &self,
        request: BisectRequest,
        submitter: Submitter,
        idempotency_key: Option<&str>,
    ) -> Result<BisectionView, Error> {
        check_revisions(&request.revisions)?;
        check_name(&request.metric).map_err(|rule| Error::Request(format!("`metric` {rule}")))?;
        let (mut submission, revisions) = (request.build, request.revisions);
        // The build file may refer to `${runtime.revision}`, which the check then needs.
        submission.origin.revision = revisions.last().map(|last| last.revision.clone());
        let attended = submission.attended;
        let (template, lane, warnings) = self.template_of_submission(submission).await?;
        let wanted = Wanted {
            metric: request.metric,
            task: None,
            test: request.test,
            threads: request.threads,
        };
        let mut new = Bisection::new(id_for(idempotency_key), template.project(), lane, wanted);
        new.attended = attended;
        new.set_limits(request.limits)?;
        let plan = Plan {
            template,
            revisions,
            repository: None,
            trend: None,
        };
        let mut view = self.store_bisection(new, plan, submitter).await?;
        view.notes.extend(warnings);
        Ok(view)
    }

    pub(crate) async fn bisect_change(
        &self,
        change: &str,
        request: BisectChange,
        submitter: Submitter,
        idempotency_key: Option<&str>,
    ) -> Result<BisectionView, Error> {
        let (id, regression) = (id_for(idempotency_key), self.regression(change).await?);
        if let Some(other) = &regression.change.bisection
            && other.status == BisectionStatus::Running
            && other.id != id.as_str()
        {
            return Err(Error::Conflict(format!(
                "change {change} is being bisected: follow that with `perflane status {0} --wait`, \
                 or stop it with `perflane cancel {0}`",
                other.id
            )));
        }
        let (mut plan, lane) = self.plan_of(&regression).await?;
        if !request.revisions.is_empty() {
            check_revisions(&request.revisions)?;
        } else if plan.repository.is_none() {
            return Err(Error::Request(format!(
                "the revisions of change {change} are unknown: run `perflane bisect --change \
                 {change}` in a checkout that has them, give it --revisions, or name a \
                 `bisect.repository` in the build file. If the build ships its code in `files` \
                 and does not read its revision, bisect its build file with --good and --bad"
            )));
        }
        plan.revisions = request.revisions;
        let (name, step) = (&regression.change.name, regression.change.step);
        let lane = request.lane.map_or(lane, LaneName);
        let mut new = Bisection::new(id, &name.project, lane, Wanted::exactly(name));
        (new.change, new.attended) = (Some(regression.change.id), request.attended);
        (new.good, new.bad) = (step.last_before, step.first_after);
        new.set_limits(request.limits)?;
        self.store_bisection(new, plan, submitter).await
    }

    /// Takes the first build of the new level that is still stored. Also gives the lane for it.
    pub(super) async fn plan_of(&self, regression: &Regression) -> Result<(Plan, LaneName), Error> {
        for id in &regression.builds {
            let id = BuildId(id.clone());
            let found = futures::try_join!(self.fleet.build(&id), self.fleet.detailed_inputs(&id));
            let (build, policy) = match found {
                Ok((Some(build), inputs)) => (build, inputs.detail.bisect),
                Err(error) if !error.is_damage() => return Err(error.into()),
                _ => continue,
            };
            let plan = Plan {
                template: self.template_of_build(&build).await?,
                revisions: Vec::new(),
                repository: policy.as_ref().map(|policy| policy.repository.clone()),
                trend: Some(regression.trend.clone()),
            };
            return Ok((
                plan,
                policy.map_or(build.lane.clone(), |policy| policy.lane),
            ));
        }
        Err(Error::Conflict(format!(
            "no build of change {} is stored, as its points were imported or are past retention; \
             bisect a build file instead",
            regression.change.id
        )))
    }

    async fn store_bisection(
        &self,
        mut new: Bisection,
        mut plan: Plan,
        submitter: Submitter,
    ) -> Result<BisectionView, Error> {
        self.lanes().await?.settings.lane(&new.lane)?;
        submitter.may_use(&new.lane)?;
        keep_wanted_units(&mut plan.template, &new.wanted)?;
        let uploads: Vec<_> = plan.revisions.iter().flat_map(|one| &one.files).collect();
        if let Some(digest) = self.missing_upload(uploads.into_iter()).await? {
            return Err(Error::Request(format!("nothing was uploaded as {digest}")));
        }
        new.submitter = submitter.name;
        new.set_revisions(&plan.revisions);
        let mut update = Update::default();
        new.put(None, &mut update);
        plan.put(&new.id, &mut update);
        if self.fleet.commit(update).await? {
            return Ok(new.view());
        }
        let before = Stored(&self.fleet).get(&new.id).await?;
        Ok(before
            .ok_or_else(|| Error::not_found("bisection", &new.id))?
            .view())
    }
}
