//! Which hosts each service runs on.

use std::sync::Arc;

use perflane_formats::did_you_mean;
use perflane_formats::yaml::Node;

use crate::base::error::Result;
use crate::config::instances::{CLIENTS, SERVERS};
use crate::config::service_setup::{SERVICES, one_or_many};
use crate::host::Host;
use crate::runtime::cluster_hosts::{ClusterHost, distinct};
use crate::runtime::task_run::TaskRun;

pub(super) type Hosts = Vec<Arc<dyn Host>>;

/// The id and the hosts of every service. Its commands are not resolved.
pub(super) fn all(run: &TaskRun) -> Result<Vec<(String, Hosts)>> {
    let place = |path: String| {
        let names = run.config.find(&format!("{path}.hosts"))?;
        let id = run.config.read(&format!("{path}.id"))?;
        Ok((id, hosts(run, &names.unwrap_or_default())?))
    };
    run.config.items(SERVICES)?.into_iter().map(place).collect()
}

/// The hosts that a service's `hosts` names. It defaults to the first server, or else the client.
pub(super) fn hosts(run: &TaskRun, names: &Node) -> Result<Hosts> {
    let mut chosen = Vec::new();
    for node in one_or_many(names) {
        let name: String = node.to()?;
        let found = named(run, &name);
        if found.is_empty() {
            let all = run.hosts.all().iter();
            let known: Vec<_> = all.map(|entry| entry.host.name()).collect();
            let hint = match did_you_mean(&name, &known) {
                hint if hint.is_empty() => format!("; it has {}", known.join(", ")),
                hint => hint,
            };
            let cause = format!("the cluster has no host or group `{name}`{hint}");
            return Err(node.error(cause).into());
        }
        chosen.extend(found);
    }
    if chosen.is_empty() {
        chosen.extend(group(run, SERVERS).first());
    }
    if chosen.is_empty() {
        return Ok(vec![run.client().clone()]);
    }
    Ok(distinct(chosen.into_iter()).into_iter().cloned().collect())
}

/// A group such as `server`, or one of its hosts such as `server.1`.
fn named<'a>(run: &'a TaskRun, name: &str) -> Vec<&'a ClusterHost> {
    match name.split_once('.') {
        None => group(run, name),
        Some((name, index)) => {
            let at = |index: usize| group(run, name).get(index).copied();
            index.parse().ok().and_then(at).into_iter().collect()
        }
    }
}

/// A cluster that has no group `server` gives that name to all its hosts but the clients, so that
/// one declaration fits any cluster.
fn group<'a>(run: &'a TaskRun, name: &str) -> Vec<&'a ClusterHost> {
    let members: Vec<_> = run.hosts.group(name).collect();
    if members.is_empty() && name == SERVERS {
        let all = run.hosts.all().iter();
        return all.filter(|entry| entry.group != CLIENTS).collect();
    }
    members
}
