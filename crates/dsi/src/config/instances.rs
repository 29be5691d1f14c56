//! The kinds and groups of hosts that a task asks for.

use super::{Config, ConfigError};
use crate::base::released::{DSI_SERVER_GROUPS, DSI_SERVER_KIND, KINDS};

const TFVARS: &str = "infrastructure_provisioning.tfvars";

/// The group of the hosts that run tests.
pub(crate) const CLIENTS: &str = "workload_client";
/// The kind and the group of hosts for any server.
pub(crate) const SERVERS: &str = "server";

/// The kinds of instance that the task's `tfvars` may count, and the group that each joins.
///
/// `server_instance_count` takes the place of DSI's usual kind, whose count is 1 by default.
pub fn instance_kinds(config: &Config) -> Result<Vec<(&'static str, &'static str)>, ConfigError> {
    let mut kinds = KINDS.to_vec();
    if counts_servers(config)? {
        kinds.retain(|(kind, _)| *kind != DSI_SERVER_KIND);
        kinds.push((SERVERS, SERVERS));
    }
    Ok(kinds)
}

pub(crate) fn counts_servers(config: &Config) -> Result<bool, ConfigError> {
    config.has(&format!("{TFVARS}.{SERVERS}_instance_count"))
}

/// How many hosts `tfvars` asks for.
pub(crate) fn count_hosts(config: &Config) -> Result<usize, ConfigError> {
    let replaced = counts_servers(config)?.then_some(DSI_SERVER_KIND);
    let mut hosts = 0_usize;
    for key in config.keys(TFVARS)? {
        let kind = key.strip_suffix("_instance_count");
        if kind.is_some() && kind != replaced {
            let count = config.read_opt(&format!("{TFVARS}.{key}"))?;
            hosts = hosts.saturating_add(count.unwrap_or_default());
        }
    }
    Ok(hosts)
}

/// The groups that files may name although the cluster has no such host.
pub(crate) fn standard_groups() -> impl Iterator<Item = &'static str> {
    let servers = DSI_SERVER_GROUPS.into_iter().map(|(group, _)| group);
    servers.chain([CLIENTS])
}

/// Whether `on_all_servers` includes the group. In a task that has no services, `server` is a name
/// like any other that a user may give to static hosts.
pub(crate) fn is_server_group(config: &Config, group: &str) -> bool {
    match group {
        SERVERS => config.has_service_setup() || counts_servers(config).unwrap_or(false),
        _ => DSI_SERVER_GROUPS.iter().any(|(name, _)| *name == group),
    }
}
