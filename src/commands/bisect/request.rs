//! From the flags to the request that starts or resumes a bisection.

use perflane_dispatcher::bisection::{BisectChange, BisectRequest, BisectionView, Limits};
use perflane_dispatcher::intake::Listing;
use perflane_dispatcher::trends::ChangeView;
use reqwest::Method;

use super::Args;
use super::files::Files;
use super::revisions::{self, Range};
use crate::checkout;
use crate::client::Client;
use crate::console::note;
use crate::failure::Failure;
use crate::submitting::{BuildOptions, LocalBuild};

pub(super) enum Request {
    Build {
        build: Box<LocalBuild>,
        range: Range,
        files: Files,
    },
    Change(String),
    Resume(String),
}

impl Request {
    /// Reads the build file and the revisions, so that their faults show before anything starts.
    pub(super) fn new(args: &Args) -> Result<Self, Failure> {
        let file = match (&args.build, &args.change, &args.resume) {
            (Some(file), ..) => file,
            (_, Some(change), _) => return Ok(Self::Change(change.clone())),
            (.., id) => return Ok(Self::Resume(id.clone().unwrap_or_default())),
        };
        let (good, bad) = (args.good.as_deref(), args.bad.as_deref());
        let range = match (&args.revisions, good.zip(bad)) {
            (Some(list), _) => revisions::in_file(list, good, bad)?,
            (None, Some((good, bad))) => Range::of_commits(checkout::first_parents(good, bad)?),
            (None, None) => {
                let cause = "give --good and --bad, or list the revisions with --revisions FILE";
                return Err(Failure::bad_input(cause));
            }
        };
        let mut options = BuildOptions::default();
        (options.tasks, options.set) = (Vec::from_iter(args.task.clone()), args.set.clone());
        (options.lane, options.project) = (args.lane.clone(), args.project.clone());
        (options.threshold, options.profile) = (args.threshold, args.profile);
        let library = args.target.settings.library()?;
        let mut build = Box::new(options.gather(file, &library, Listing::Run)?);
        build.gathered.check_size()?;
        let newest = range.revisions.last().map(|last| last.revision.clone());
        build.gathered.submission.origin.revision = newest;
        let files = Files::choose(args.files_from, &build, &range, &library)?;
        Ok(Self::Build {
            build,
            range,
            files,
        })
    }

    pub(super) async fn send(
        self,
        args: &Args,
        client: &Client,
        attended: bool,
    ) -> Result<BisectionView, Failure> {
        let mut limits = Limits::default();
        (limits.workers, limits.budget) = (args.workers.map(usize::from), args.budget);
        let post = |path: &[&str]| client.request(Method::POST, path);
        let started = match self {
            Self::Build {
                build,
                mut range,
                files,
            } => {
                let mut request = BisectRequest::default();
                let shared = files.upload(client, &build, &mut range).await?;
                request.build = build.gathered.submission;
                (request.build.files, request.build.attended) = (shared, attended);
                request.metric = args.metric.clone().unwrap_or_default();
                (request.test, request.threads) = (args.test.clone(), args.threads);
                (request.revisions, request.limits) = (range.revisions, limits);
                client.start(|| post(&["bisections"]).json(&request)).await
            }
            Self::Change(id) => {
                let change: ChangeView = client.get(&["trends", "changes", &id]).await?;
                let (good, bad) = (&change.step.last_before, &change.step.first_after);
                let mut request = BisectChange::default();
                if let Some(list) = &args.revisions {
                    request.revisions = revisions::in_file(list, Some(good), Some(bad))?.revisions;
                } else if checkout::commits(&[good, bad]).is_some() {
                    request.revisions = checkout::first_parents(good, bad)?;
                }
                (request.lane, request.attended) = (args.lane.clone(), attended);
                request.limits = limits;
                let path = ["trends", "changes", &id, "bisection"];
                client.start(|| post(&path).json(&request)).await
            }
            Self::Resume(id) => {
                let resume = post(&["bisections", &id, "resume"]).query(&limits);
                let resumed: BisectionView = client.json(resume).await?;
                if resumed.ended_at.is_some() {
                    note("it has its verdict, and goes on only with a larger --budget");
                }
                Ok(resumed)
            }
        };
        Ok(started?)
    }
}
