//! The CPU profile of one test: of its servers if it has any, and otherwise of its command.
//!
//! The profiler attaches to the processes and does not start them, so it can change neither the
//! command's output nor its exit status.

use std::fs::File;
use std::io::BufReader;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use perflane_formats::profile::Profile;
use perflane_formats::text;
use tokio_util::sync::CancellationToken;

use super::{Machines, name_of};
use crate::base::error::{Blame, Error, OrBlame, Result};
use crate::host::{Command, Host, Tail, quote};
use crate::provider::context::Profiler;
use crate::runtime::task_run::blocking;

/// In a host's home.
const DIRECTORY: &str = ".perflane-profile";
const START_WITHIN: Duration = Duration::from_secs(60);
const STOP_WITHIN: Duration = Duration::from_secs(600);

pub(super) struct Profiling {
    /// Where a profiler was started, or why it was not.
    hosts: Vec<(Arc<dyn Host>, Result<()>)>,
    uses_perf: bool,
}

fn call(host: &dyn Host, arguments: &str) -> String {
    let script = format!("{}/{DIRECTORY}/profile.sh", host.home());
    format!("bash {} {arguments}", quote(&script))
}

async fn remove_files(host: &dyn Host, cancel: &CancellationToken) -> Result<()> {
    let command = Command::new(format!("rm -rf {DIRECTORY}")).timeout(START_WITHIN);
    let removed = host.check(&command, Blame::Infrastructure, cancel).await;
    removed.map(drop)
}

async fn install(host: &dyn Host, profiler: &Profiler, cancel: &CancellationToken) -> Result<()> {
    remove_files(host, cancel).await?;
    if let Profiler::Command(script) = profiler {
        let path = format!("{DIRECTORY}/profiler");
        host.write(&path, script.as_bytes(), 0o644).await?;
    }
    let path = format!("{DIRECTORY}/profile.sh");
    host.write(&path, include_bytes!("profile.sh"), 0o644).await
}

impl Profiling {
    pub(super) async fn begin(
        machines: &Machines,
        profiler: &Profiler,
        client: &Arc<dyn Host>,
        command: &mut Command,
        cancel: &CancellationToken,
    ) -> Self {
        let families: Vec<_> = machines.families.iter().map(u64::to_string).collect();
        let start = &format!("start '{}'", families.join("|"));
        let env = &command.env;
        let on_servers = async |host: &Arc<dyn Host>| {
            install(&**host, profiler, cancel).await?;
            let mut start = Command::new(call(&**host, start)).timeout(START_WITHIN);
            start.env.clone_from(env);
            let said = host.check(&start, Blame::Infrastructure, cancel).await?;
            if said.trim() == "none" {
                return remove_files(&**host, cancel).await.map(|()| false);
            }
            Ok(true)
        };
        let mut hosts = Vec::new();
        if machines.may_have_servers {
            let started = join_all(Vec::from_iter(machines.hosts.iter().map(on_servers))).await;
            let all = machines.hosts.iter().cloned().zip(started);
            let with_servers = all.filter(|(_, started)| !matches!(started, Ok(false)));
            hosts.extend(with_servers.map(|(host, started)| (host, started.map(drop))));
        }
        if hosts.is_empty() {
            hosts.push((client.clone(), install(&**client, profiler, cancel).await));
            // It shares the script's first line, so that bash's messages keep their line numbers.
            let start = call(&**client, &format!("{start} $$"));
            let start = format!("{start} >/dev/null 2>&1 || true; ");
            command.script.insert_str(0, &start);
        }
        Self {
            hosts,
            uses_perf: *profiler == Profiler::Perf,
        }
    }

    /// With several machines, the stacks of each begin with its name.
    pub(super) async fn end(
        self,
        warnings: &mut Vec<String>,
        cancel: &CancellationToken,
    ) -> Option<Profile> {
        let uses_perf = self.uses_perf;
        let fetches = self.hosts.iter().map(|(host, started)| async move {
            started.clone()?;
            let fetched = fetch(&**host, uses_perf, cancel).await;
            let _ = remove_files(&**host, cancel).await;
            fetched
        });
        let (fetched, mut whole) = (join_all(Vec::from_iter(fetches)).await, Profile::default());
        for ((host, _), profile) in self.hosts.iter().zip(fetched) {
            let name = name_of(&**host);
            match profile {
                Ok(profile) => whole.add(profile, Some(name).filter(|_| self.hosts.len() > 1)),
                Err(error) => warnings.push(format!("no profile of {name}: {error}")),
            }
        }
        (whole.samples() > 0).then_some(whole)
    }
}

async fn fetch(host: &dyn Host, uses_perf: bool, cancel: &CancellationToken) -> Result<Profile> {
    let stop = Command::new(call(host, "stop")).timeout(STOP_WITHIN);
    let mut said = Tail::new(4096);
    let ending = host.run(&stop, &mut said, cancel).await?;
    if !ending.succeeded() {
        let cause = said.text().lines().collect::<Vec<_>>().join(": ");
        return Err(Error::infrastructure(match cause.is_empty() {
            true => format!("the profiler {ending}"),
            false => cause,
        }));
    }
    let name = if uses_perf {
        "perf.txt"
    } else {
        "profile.folded"
    };
    let directory = tempfile::tempdir().or_infrastructure("cannot make a temporary directory")?;
    let copy = directory.path().join(name);
    host.download(&format!("{DIRECTORY}/{name}"), &copy).await?;
    let profile = blocking(move || {
        Ok(match uses_perf {
            true => {
                let output = File::open(&copy).or_infrastructure(name)?;
                Profile::of_perf_script(BufReader::new(output), name)?
            }
            false => Profile::parse(&text::read(&copy)?, "$PERFLANE_PROFILE")?,
        })
    });
    match profile.await? {
        profile if profile.samples() > 0 => Ok(profile),
        _ => Err(Error::infrastructure(
            "it used too little CPU time for a sample",
        )),
    }
}
