//! Which machines there are and how to log in to them, as a task or a worker's hosts file says.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perflane_formats::yaml::{self, Node, RepeatedKeys};
use russh::keys::PublicKey;
use serde::Deserialize;

use crate::base::error::Result;
use crate::config::Config;
use crate::host::ssh::{Login, Trust};

pub(super) const MODULE: &str = "infrastructure_provisioning";
/// What `ssh` tries when it is given no key.
const USUAL_KEYS: [&str; 3] = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];

pub(crate) struct Listing {
    pub(super) groups: BTreeMap<String, Vec<Entry>>,
    pub(super) tune: bool,
    ssh: Ssh,
    /// Where relative paths start.
    base: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HostsFile {
    hosts: Node,
    #[serde(default)]
    ssh: Node,
    #[serde(default)]
    tune: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ssh {
    user: String,
    port: u16,
    key_file: Option<String>,
    known_hosts: String,
    accept_new_keys: bool,
    forward_agent: bool,
    timeout_ms: std::num::NonZeroU32,
    wait_ms: u64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) public_ip: String,
    pub(super) private_ip: Option<String>,
    pub(super) private_hostname: Option<String>,
    ssh_user: Option<String>,
    ssh_port: Option<u16>,
    host_key: Option<Node>,
}

impl Listing {
    pub(crate) fn read(config: &Config, hosts_file: Option<&Path>) -> Result<Self> {
        let mut ssh = config.get(&format!("{MODULE}.ssh"))?;
        let Some(path) = hosts_file else {
            return Ok(Self {
                groups: groups(&config.find(&format!("{MODULE}.hosts"))?.unwrap_or_default())?,
                tune: config.flag(&format!("{MODULE}.tune"))?,
                ssh: ssh.to()?,
                base: config.dir().to_owned(),
            });
        };
        let file: HostsFile = yaml::read(path, RepeatedKeys::Refuse)?.to()?;
        if !file.ssh.is_null() {
            ssh.merge(&file.ssh);
        }
        Ok(Self {
            groups: groups(&file.hosts)?,
            // Only the hosts file can allow tuning, because the machines are not the task's.
            tune: file.tune,
            ssh: ssh.to()?,
            base: path.parent().unwrap_or(path).to_owned(),
        })
    }

    /// How long to wait for a machine that another cluster is using.
    pub(super) fn wait(&self) -> Duration {
        Duration::from_millis(self.ssh.wait_ms)
    }

    /// The login for the host at `index` of `group`, which need not be listed.
    pub(crate) fn login(&self, group: &str, index: usize, address: &str) -> Result<Login> {
        let listed = self
            .groups
            .get(group)
            .and_then(|entries| entries.get(index));
        let entry = listed
            .filter(|entry| entry.public_ip == address)
            .cloned()
            .unwrap_or_default();
        let trust = match &entry.host_key {
            Some(key) => Trust::Key(host_key(key)?),
            None => Trust::KnownHosts {
                file: self.path(&self.ssh.known_hosts),
                accept_new: self.ssh.accept_new_keys,
            },
        };
        let mut key_files: Vec<_> = self
            .ssh
            .key_file
            .iter()
            .map(|file| self.path(file))
            .collect();
        if !key_files.iter().any(|file| file.exists()) {
            key_files.extend(
                USUAL_KEYS
                    .iter()
                    .map(|file| self.path(file))
                    .filter(|file| file.exists()),
            );
        }
        Ok(Login {
            address: address.to_owned(),
            port: entry.ssh_port.unwrap_or(self.ssh.port),
            user: entry.ssh_user.unwrap_or_else(|| self.ssh.user.clone()),
            key_files,
            agent: std::env::var_os("SSH_AUTH_SOCK")
                .filter(|socket| !socket.is_empty())
                .map(PathBuf::from),
            forward_agent: self.ssh.forward_agent,
            trust,
            time_limit: Duration::from_millis(self.ssh.timeout_ms.get().into()),
        })
    }

    fn path(&self, path: &str) -> PathBuf {
        match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.base.join(path),
        }
    }
}

fn groups(hosts: &Node) -> Result<BTreeMap<String, Vec<Entry>>> {
    let listed: Option<BTreeMap<String, Vec<Node>>> = hosts.to()?;
    let mut groups = BTreeMap::new();
    for (group, entries) in listed.unwrap_or_default() {
        // The name becomes a key of the configuration and a directory of the reports.
        let is_word = group
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if !is_word || !group.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Err(hosts
                .error(format!(
                    "`{group}` cannot name a group: use letters, digits, _ and -"
                ))
                .into());
        }
        if !entries.is_empty() {
            groups.insert(group, entries.iter().map(entry).collect::<Result<_>>()?);
        }
    }
    Ok(groups)
}

fn entry(node: &Node) -> Result<Entry> {
    let entry = match node.as_map() {
        Some(_) => node.to()?,
        None => Entry {
            public_ip: node.to()?,
            ..Entry::default()
        },
    };
    let addresses = [
        Some(&entry.public_ip),
        entry.private_ip.as_ref(),
        entry.private_hostname.as_ref(),
    ];
    for address in addresses.into_iter().flatten() {
        let is_name = address
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if address.is_empty() || !(is_name || address.parse::<std::net::IpAddr>().is_ok()) {
            let hint = "a user goes in `ssh_user` and a port in `ssh_port`";
            return Err(node
                .error(format!(
                    "`{address}` is not an address or a host name; {hint}"
                ))
                .into());
        }
    }
    entry.host_key.as_ref().map(host_key).transpose()?;
    Ok(entry)
}

fn host_key(node: &Node) -> Result<PublicKey> {
    PublicKey::from_openssh(node.to::<String>()?.trim()).map_err(|cause| {
        node.error(format!(
            "expected a public key such as `ssh-ed25519 AAAA...`: {cause}"
        ))
        .into()
    })
}
