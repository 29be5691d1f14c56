//! Returning the hosts' home directories to how they were, so that no task finds an earlier one's
//! files.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::try_join_all;
use tokio_util::sync::CancellationToken;

use crate::base::error::{Blame, Result};
use crate::host::{Command, Host, quote};
use crate::runtime::cluster_hosts::ClusterHosts;

/// `.perflane` holds cached binaries, and `.ssh` the keys for logging in.
const LIST: &str = "find . data/ data/tmp/ bin/ -mindepth 1 -maxdepth 1 ! -name .perflane ! -name .ssh -print0 2>/dev/null; true";

/// What each home held when its host was new.
#[derive(Default)]
pub(crate) struct HomeContents(Vec<(Arc<dyn Host>, HashSet<String>)>);

impl HomeContents {
    /// Leaves out machines that others use too: a new file there may be theirs.
    pub(crate) async fn survey(hosts: &ClusterHosts, cancel: &CancellationToken) -> Result<Self> {
        let ours = hosts
            .distinct()
            .into_iter()
            .filter(|host| host.is_local() || host.may_tune());
        let surveys =
            ours.map(|host| async move { Ok((host.clone(), list(&**host, cancel).await?)) });
        try_join_all(surveys).await.map(Self)
    }

    /// Deletes what has been added since the survey.
    pub(crate) async fn restore(&self, cancel: &CancellationToken) -> Result<()> {
        let restores = self.0.iter().map(|(host, before)| async move {
            let now = list(&**host, cancel).await?;
            let added: Vec<_> = now.difference(before).map(|path| quote(path)).collect();
            for paths in added.chunks(200).map(|paths| paths.join(" ")) {
                let script = format!("rm -rf {paths} 2>/dev/null || {{ chmod -R u+rwX {paths} 2>/dev/null; rm -rf {paths}; }}");
                host.check(&Command::new(script), Blame::Infrastructure, cancel).await?;
            }
            Ok(())
        });
        try_join_all(restores).await.map(drop)
    }
}

async fn list(host: &dyn Host, cancel: &CancellationToken) -> Result<HashSet<String>> {
    let listing = host
        .check(&Command::new(LIST), Blame::Infrastructure, cancel)
        .await?;
    // Anything else would be a piece of a path, from a listing that was cut short.
    let whole = |path: &&str| {
        ["./", "data/", "bin/"]
            .iter()
            .any(|top| path.len() > top.len() && path.starts_with(top))
    };
    Ok(listing
        .split('\0')
        .filter(whole)
        .map(str::to_owned)
        .collect())
}
