//! Where each record lives. Changing a name here changes the stored format.

use perflane_scheduler::{BuildId, JobId, WorkerId};

use crate::records::Build;

pub(crate) const FORMAT: &str = "format";
pub(crate) const LANES: &str = "lanes";
pub(crate) const ARTIFACTS: &str = "artifacts";
pub(crate) const IDENTITY: &str = "identity";
pub(crate) const LEADER: &str = "leader";
/// The leader's lock in a shared store of format 1.1.
pub(crate) const MOVED_LEADER: &str = "leader/1.1";
/// The leader's lock in a shared store of format 1.2.
pub(crate) const LEADER_SINCE_1_2: &str = "leader/1.2";
/// Present in a store that a release which knows format 1.1 has made, restored or led.
pub(crate) const UPGRADED: &str = "upgraded";
pub(crate) const OVERVIEW: &str = "overview";

/// Logs.
pub(crate) const CHANGES: &str = "changes";
pub(crate) const NOTICES: &str = "notices";
pub(crate) const TAKEN_OUT: &str = "taken-out";

/// Indexes.
pub(crate) const BUILDS: &str = "builds";
pub(crate) const OPEN_BUILDS: &str = "builds/open";
pub(crate) const OUTBOX: &str = "outbox";
pub(crate) const WORKERS: &str = "workers";
pub(crate) const QUEUES: &str = "queues";
pub(crate) const MACHINES: &str = "machines";
pub(crate) const CLUSTERS: &str = "clusters";
/// Each member is a digest, a space, and the bisection that needs that upload.
pub(crate) const HELD_UPLOADS: &str = "bisections/uploads";
pub(crate) const USAGE: &str = "usage";
pub(crate) const REGIONS: &str = "regions";
pub(crate) const DAMAGED: &str = "damaged";

/// Units and plans are stored in pieces of this many, so that a worker reads only what it runs.
pub(crate) const CHUNK: u32 = 256;

pub(crate) fn build(id: &BuildId) -> String {
    format!("build/{}", escape(&id.0))
}

/// One of the records that belong to a build.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Inputs,
    Pinned(u32),
    Units(u32),
    Plan(u32),
    Layout,
    Tally,
    /// Names the key under which it was submitted, so that the two can be deleted together.
    Submission,
    /// Whom to notify. It holds credentials, and goes when the build ends.
    Callbacks,
    /// When it was moved to the front of its lane.
    Promoted,
    /// Why it ends as `error`, if the store is the cause.
    Fault,
    /// A log.
    Journal,
    /// An index of the positions at which its jobs start.
    Jobs,
}

pub(crate) fn part(id: &BuildId, part: Part) -> String {
    let build = build(id);
    match part {
        Part::Inputs => format!("{build}/inputs"),
        Part::Pinned(task) => format!("{build}/pinned/{task}"),
        Part::Units(chunk) => format!("{build}/units/{chunk}"),
        Part::Plan(chunk) => format!("{build}/plan/{chunk}"),
        Part::Layout => format!("{build}/layout"),
        Part::Tally => format!("{build}/tally"),
        Part::Submission => format!("{build}/submission"),
        Part::Callbacks => format!("{build}/callbacks"),
        Part::Promoted => format!("{build}/promoted"),
        Part::Fault => format!("{build}/fault"),
        Part::Journal => format!("{build}/journal"),
        Part::Jobs => format!("{build}/jobs"),
    }
}

/// The keys of all parts that may have been stored when `build` was accepted, or before it
/// was planned.
pub(crate) fn accepted_parts(build: &Build) -> Vec<String> {
    let parts = [
        Part::Inputs,
        Part::Submission,
        Part::Callbacks,
        Part::Promoted,
        Part::Fault,
    ]
    .into_iter();
    let parts = parts.chain((0..build.tasks).map(Part::Pinned));
    let parts = parts.chain((0..build.units.div_ceil(CHUNK)).map(Part::Units));
    parts.map(|one| part(&build.id, one)).collect()
}

/// An expiring key: what a worker that took one of the build's jobs is waiting for.
pub(crate) fn wait(id: &BuildId) -> String {
    format!("{}/wait", build(id))
}

pub(crate) fn job(id: &JobId) -> String {
    format!("{}/job/{}", build(&id.build), id.start)
}

/// The key of a job by its member of [`Part::Jobs`].
pub(crate) fn listed_job(build: &BuildId, member: &str) -> Option<String> {
    let (build, start) = (build.clone(), member.parse().ok()?);
    Some(job(&JobId { build, start }))
}

pub(crate) fn progress(id: &JobId) -> String {
    format!("{}/progress", job(id))
}

/// An expiring key: the pieces of a claim's logs that readers want. The pieces go below it.
pub(crate) fn log_requests(build: &BuildId, claim: &str) -> String {
    format!("live-log/{}/{}", escape(&build.0), escape(claim))
}

pub(crate) fn pairs(id: &JobId) -> String {
    format!("{}/pairs", job(id))
}

pub(crate) fn submission(idempotency_key: &str) -> String {
    format!("submission/{}", escape(idempotency_key))
}

pub(crate) fn notification(id: &str) -> String {
    format!("{OUTBOX}/{id}")
}

pub(crate) fn worker(id: &WorkerId) -> String {
    format!("worker/{}", escape(&id.0))
}

pub(crate) fn worker_lock(id: &WorkerId) -> String {
    format!("{}/lock", worker(id))
}

pub(crate) fn drain(id: &WorkerId) -> String {
    format!("{}/drain", worker(id))
}

pub(crate) fn machine(name: &str) -> String {
    format!("machine/{}", escape(name))
}

pub(crate) fn condemned(name: &str) -> String {
    format!("{}/condemned", machine(name))
}

pub(crate) fn cluster(id: &str) -> String {
    format!("cluster/{}", escape(id))
}

pub(crate) fn damaged(id: &str) -> String {
    format!("{DAMAGED}/{id}")
}

/// Makes any text one segment of a key, so that no name can produce another record's key.
pub(crate) fn escape(name: &str) -> String {
    name.replace('%', "%25").replace('/', "%2F")
}

pub(crate) fn unescape(segment: &str) -> String {
    segment.replace("%2F", "/").replace("%25", "%")
}
