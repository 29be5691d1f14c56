//! Keeps two clusters off one machine, and ends the processes of a cluster whose owner has died.
//!
//! The lock is held by a process on the host that ends with our connection or our heartbeat, so it
//! needs no store and works between workers and people alike.

use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::exec::{self, Session};
use super::link::Link;
use crate::base::error::{Error, OrBlame, Result};
use crate::host::process::FamilyId;
use crate::host::quote;

/// The right to use a machine, until this is dropped.
#[derive(Debug)]
pub(super) struct Lease(AbortOnDropHandle<Result<()>>);

impl Lease {
    pub(super) async fn take(link: &Link, ours: FamilyId) -> Result<Result<Self, String>> {
        let time_limit = link.login.time_limit;
        let machine = nix::unistd::gethostname().unwrap_or_default();
        let us = format!(
            "process {} on {}, for cluster {ours}",
            std::process::id(),
            machine.display()
        );
        let owner = format!("{us} as {link}");
        let script = format!(
            "set -- {ours} {} {}\n{}",
            quote(&owner),
            2 * time_limit.as_secs().max(1),
            include_str!("lease.sh")
        );
        let mut session = Session::plain(link, &script).await?;
        let failed = |answer| {
            Err(Error::infrastructure(format!(
                "cannot lock {link}: {answer}"
            )))
        };

        let answer = line(&mut session, time_limit).await?;
        let before = match answer.split_once(' ') {
            Some(("busy", holder)) if holder.starts_with(&us) && holder != owner => {
                return Err(Error::input(format!(
                    "{link} is listed under another address too, or shares its home directory"
                )));
            }
            Some(("busy", owner)) => return Ok(Err(owner.to_owned())),
            Some(("held", id)) => id
                .parse::<u64>()
                .ok()
                .and_then(|id| FamilyId::try_from(id).ok()),
            _ => return failed(answer),
        };
        if let Some(before) = before.filter(|before| *before != ours) {
            exec::end_family(link, before).await?;
        }
        session.send("\n").await?;
        match line(&mut session, time_limit).await? {
            answer if answer == "recorded" => {}
            answer => return failed(answer),
        }
        let heartbeat = tokio::spawn(beat(session, time_limit / 4));
        Ok(Ok(Self(AbortOnDropHandle::new(heartbeat))))
    }

    pub(super) fn is_held(&self) -> bool {
        !self.0.is_finished()
    }
}

async fn line(session: &mut Session, time_limit: Duration) -> Result<String> {
    let mut said = Vec::new();
    let read = async {
        while !said.ends_with(b"\n") && session.step(&mut said).await?.is_none() {}
        Ok::<_, Error>(())
    };
    let read = tokio::time::timeout(time_limit, read).await;
    read.or_infrastructure("a host did not answer a request for its lock")??;
    Ok(String::from_utf8_lossy(&said)
        .trim_end_matches('\n')
        .to_owned())
}

async fn beat(mut session: Session, interval: Duration) -> Result<()> {
    let mut ignored = std::io::sink();
    loop {
        match tokio::time::timeout(interval, session.step(&mut ignored)).await {
            Err(_) => session.send("\n").await?,
            Ok(status) if status.clone()?.is_some() => return Ok(()),
            Ok(_) => {}
        }
    }
}
