//! The names by which the hosts of a cluster know each other.

use std::net::IpAddr;

use crate::base::error::Result;
use crate::base::released::DSI_SERVER_GROUPS;
use crate::config::Config;
use crate::config::instances::CLIENTS;

const PATH: &str = "infrastructure_provisioning.hostnames";

pub(crate) struct HostNames {
    domain: String,
}

impl HostNames {
    /// `None` if host names are to be left alone.
    pub(crate) fn read(config: &Config) -> Result<Option<Self>> {
        let (method, domain) = (format!("{PATH}.method"), format!("{PATH}.domain"));
        match config.read_opt::<String>(&method)?.as_deref() {
            None => return Ok(None),
            Some("/etc/hosts") => {}
            Some(_) => return Err(config.refuse(&method, "expected /etc/hosts or null")),
        }
        let name: String = config.read(&domain)?;
        if name.is_empty()
            || !name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
        {
            return Err(config.refuse(&domain, "expected a domain name"));
        }
        Ok(Some(Self { domain: name }))
    }

    /// Only an address can be given a name, so a host that is listed by name gets no other.
    pub(crate) fn full(&self, group: &str, index: usize, private_ip: &str) -> Option<String> {
        private_ip.parse::<IpAddr>().ok()?;
        Some(format!("{group}{index}.{}", self.domain))
    }

    /// The lines of `/etc/hosts` for the group and private address of each host, in order.
    pub(crate) fn lines(&self, all: &[(&str, &str)]) -> Vec<String> {
        let lines = all
            .iter()
            .enumerate()
            .filter_map(|(position, (group, ip))| {
                let earlier = all[..position].iter();
                let index = earlier.filter(|(other, _)| other == group).count();
                let mut line = format!("{ip} {} {group}{index}", self.full(group, index, ip)?);
                let mut short_names = DSI_SERVER_GROUPS.into_iter().chain([(CLIENTS, "wc")]);
                if let Some((_, short)) = short_names.find(|(long, _)| long == group) {
                    line += &format!(" {short}{index}");
                    line.extend((index == 0).then(|| format!(" {short}")));
                }
                Some(line)
            });
        lines.collect()
    }
}
