//! One mongod or mongos: where it runs and the configuration that it gets.

use std::fmt;
use std::path::{Component, Path};
use std::sync::Arc;

use perflane_formats::yaml::Node;

use crate::base::error::Result;
use crate::host::Host;
use crate::runtime::cluster_hosts::is_loopback;
use crate::runtime::task_run::TaskRun;

/// The file that `authentication.enforce` gives to every server.
pub(super) const KEY_FILE: &str = ".perflane/cluster.key";

const KEYS: [&str; 9] = [
    "public_ip",
    "private_ip",
    "config_file",
    "rs_conf_member",
    "detached",
    "mongo_dir",
    "mongodb_binary_archive",
    "clean_db_dir",
    "clean_logs",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Mongod,
    Mongos,
    Configsvr,
}

impl Role {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Mongos => "mongos",
            Self::Mongod | Self::Configsvr => "mongod",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Configsvr => "configsvr",
            other => other.program(),
        })
    }
}

/// What to delete before a server starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clean {
    pub(super) logs: bool,
    pub(super) data: bool,
}

pub(super) struct Server {
    /// Its place in the configuration.
    pub(super) path: String,
    pub(super) role: Role,
    /// Its own id and those of what it is part of.
    pub(super) ids: Vec<String>,
    pub(super) host: Arc<dyn Host>,
    /// How other servers and clients reach it.
    pub(super) address: String,
    pub(super) port: u16,
    pub(super) config: Node,
    pub(super) member: Node,
    /// Started for a replica set, but left out of it until a hook adds it.
    pub(super) detached: bool,
    pub(super) mongo_dir: String,
    /// Binaries of its own, in place of the cluster's.
    pub(super) archive: Option<String>,
    pub(super) clean: Clean,
    pub(super) db_path: Option<String>,
    pub(super) log_path: String,
}

impl Server {
    pub(super) fn read(run: &TaskRun, path: &str, role: Role, outer: &[String]) -> Result<Self> {
        let config = &run.config;
        config.refuse_misspellings(path, &KEYS)?;
        let key = |name: &str| format!("{path}.{name}");
        let inherited = |name: &str| -> Result<String> {
            let own = config.find(&key(name))?.is_some();
            Ok(if own {
                key(name)
            } else {
                format!("mongodb_setup.{name}")
            })
        };
        let public_ip: String = config.read(&key("public_ip"))?;
        let host = run.host_at(&public_ip, &role.to_string()).ok_or_else(|| {
            let cause = format!("{public_ip} is not a host in infrastructure_provisioning.out");
            config.refuse(&key("public_ip"), cause)
        })?;
        let id = config.read_opt(&key("id"))?;
        let place = |name: &str| place_on(run, &*host, name);
        let mut server = Self {
            path: path.to_owned(),
            role,
            ids: outer.iter().cloned().chain(id).collect(),
            address: config.read_opt(&key("private_ip"))?.unwrap_or(public_ip),
            port: config.read(&key("config_file.net.port"))?,
            config: config.read(&key("config_file"))?,
            member: config
                .read_opt(&key("rs_conf_member"))?
                .unwrap_or_else(Node::empty_map),
            detached: config.flag(&key("detached"))?,
            mongo_dir: place(&inherited("mongo_dir")?)?,
            archive: config.read_opt(&key("mongodb_binary_archive"))?,
            clean: Clean {
                logs: config.read_opt(&inherited("clean_logs")?)?.unwrap_or(true),
                data: config
                    .read_opt(&inherited("clean_db_dir")?)?
                    .unwrap_or(true),
            },
            db_path: match role {
                Role::Mongos => None,
                _ => Some(place(&key("config_file.storage.dbPath"))?),
            },
            log_path: place(&key("config_file.systemLog.path"))?,
            host: host.clone(),
        };
        server.adapt_config(config.flag("mongodb_setup.authentication.enforce")?);
        Ok(server)
    }

    fn adapt_config(&mut self, enforce: bool) {
        self.config.set("processManagement.fork", true);
        self.config.set("systemLog.path", self.log_path.as_str());
        if self.config.at("systemLog.logAppend").is_none() {
            // Otherwise a restart during a test would move the first half of its log away.
            self.config.set("systemLog.logAppend", true);
        }
        if let Some(db_path) = &self.db_path {
            self.config.set("storage.dbPath", db_path.as_str());
        }
        if self.shares_machine() {
            self.config
                .set("net.bindIp", self.own_loopback().to_owned());
            self.config.set("net.unixDomainSocket.enabled", false);
            self.config
                .get_mut("net")
                .map(|net| net.remove("bindIpAll"));
        }
        if enforce && self.config.at("security.keyFile").is_none() {
            self.config.set("security.keyFile", KEY_FILE);
        }
    }

    /// Whether other hosts are on the same machine, so that it may use only its own address and
    /// home.
    pub(super) fn shares_machine(&self) -> bool {
        self.host.is_local() || is_loopback(&self.address)
    }

    fn own_loopback(&self) -> &str {
        if self.address.starts_with("127.") {
            &self.address
        } else {
            "127.0.0.1"
        }
    }

    /// The address to dial on its host. Loopback if possible: only there may the first user be
    /// made.
    pub(super) fn admin_address(&self) -> &str {
        if self.shares_machine() {
            return self.own_loopback();
        }
        let bound = self
            .text("net.bindIp")
            .unwrap_or_else(|| "localhost".into());
        let on_loopback =
            |address: &str| matches!(address.trim(), "0.0.0.0" | "127.0.0.1" | "localhost");
        if bound.split(',').any(on_loopback) {
            "127.0.0.1"
        } else {
            &self.address
        }
    }

    pub(super) fn endpoint(&self) -> String {
        format!("{}:{}", self.address, self.port)
    }

    pub(super) fn text(&self, option: &str) -> Option<String> {
        self.config.at(option)?.text()
    }

    pub(super) fn member_is(&self, flag: &str) -> bool {
        self.member.get(flag).and_then(Node::as_bool) == Some(true)
    }

    pub(super) fn is_delayed(&self) -> bool {
        let delays = ["secondaryDelaySecs", "slaveDelay"];
        delays
            .iter()
            .any(|key| self.member.get(key).and_then(Node::as_i64) > Some(0))
    }

    pub(super) fn enforces_access(&self) -> bool {
        self.text("security.authorization").as_deref() == Some("enabled")
            || self.text("security.keyFile").is_some()
            || self.text("security.clusterAuthMode").is_some()
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (program, host) = (self.role.program(), self.host.name());
        write!(f, "{program} on {host} ({})", self.endpoint())
    }
}

/// Reads the path of something that perflane deletes and makes anew. On a local host it always
/// lies in the host's directory, even if it is absolute, so that this machine's own files are safe.
pub(super) fn place_on(run: &TaskRun, host: &dyn Host, key: &str) -> Result<String> {
    let written: String = run.config.read(key)?;
    let relative = written.strip_prefix("~/").unwrap_or(&written);
    let path = Path::new(relative);
    let path = path.strip_prefix(host.home()).unwrap_or(path);
    let named = path
        .components()
        .any(|part| matches!(part, Component::Normal(name) if name != "~"));
    if !named || path.components().any(|part| part == Component::ParentDir) {
        let cause = format!(
            "`{written}` is emptied for each run, so it must be a place of its own, without `..`"
        );
        return Err(run.config.refuse(key, cause));
    }
    let path = if host.is_local() {
        path.strip_prefix("/").unwrap_or(path)
    } else {
        path
    };
    Ok(path.to_string_lossy().into_owned())
}
