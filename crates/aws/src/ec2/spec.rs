//! What a task's `tfvars` and `ec2` settings ask for, checked before anything is made.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use perflane_dsi::config::Config;
use perflane_dsi::provider::instance_kinds;
use perflane_dsi::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::api::{Disk, ImageQuery, Tags};

const MODULE: &str = "infrastructure_provisioning";
const LIFETIME: &str = "expire-on-delta";
const LONGEST_TAG: usize = 256;

/// In a subnet of its own, each kind has the addresses that DSI's files expect: the first, and
/// how many there are.
const ADDRESSES: [(&str, u32, u32); 7] = [
    ("workload", 10, 61),
    ("configsvr", 71, 9),
    ("mongos", 80, 20),
    ("mongod", 100, 90),
    // A task has this kind or the one above, never both.
    ("server", 100, 90),
    ("mongod_seeded_ebs", 190, 10),
    ("mongod_ebs", 200, 55),
];

/// `infrastructure_provisioning.ec2`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) subnet: Option<String>,
    pub(crate) security_groups: Vec<String>,
    pub(crate) vpc_cidr: String,
    pub(crate) subnet_cidr: String,
    pub(crate) ssh_from: Vec<String>,
    pub(crate) public_ip: bool,
    pub(crate) connect_to: Side,
    pub(crate) host_keys: HostKeys,
    pub(crate) tenancy: Tenancy,
    placement_group: bool,
    pub(crate) tune: bool,
    pub(crate) root_size: u16,
    pub(crate) capacity_wait_ms: u64,
    pub(crate) ready_wait_ms: u64,
    instance_type: String,
    configsvr_instance_type: String,
    ebs_size: i32,
    ebs_iops: i32,
    images: BTreeMap<String, Family>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Side {
    Public,
    Private,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HostKeys {
    Console,
    KnownHosts,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tenancy {
    Default,
    Dedicated,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Family {
    owner: String,
    name: String,
}

pub(crate) struct Spec {
    pub(crate) settings: Settings,
    pub(crate) name: String,
    pub(crate) region: String,
    pub(crate) zone: String,
    pub(crate) ssh_port: u16,
    pub(crate) lifetime: Duration,
    pub(crate) tags: Tags,
    pub(crate) hosts: Vec<HostSpec>,
}

pub(crate) struct HostSpec {
    pub(crate) group: &'static str,
    /// `<kind>-<index>`.
    pub(crate) label: String,
    pub(crate) instance_type: String,
    pub(crate) image: ImageQuery,
    pub(crate) private_ip: Option<Ipv4Addr>,
    pub(crate) placed: bool,
    /// Besides the root volume.
    pub(crate) disks: Vec<(String, Disk)>,
}

pub(crate) fn read<T: DeserializeOwned>(config: &Config, key: &str) -> Result<T> {
    Ok(config.read(&format!("{MODULE}.{key}"))?)
}

pub(crate) fn read_opt<T: DeserializeOwned>(config: &Config, key: &str) -> Result<Option<T>> {
    Ok(config.read_opt(&format!("{MODULE}.{key}"))?)
}

fn refuse(config: &Config, key: &str, cause: impl std::fmt::Display) -> Error {
    config.error(&format!("{MODULE}.{key}"), cause).into()
}

impl Spec {
    pub(crate) fn read(config: &Config) -> Result<Self> {
        let settings: Settings = read(config, "ec2")?;
        let (region, zone): (String, String) = (
            read(config, "tfvars.region")?,
            read(config, "tfvars.availability_zone")?,
        );
        let own_subnet = settings.subnet.is_none();
        if own_subnet && !zone.starts_with(&region) {
            let cause = format!("{zone} is not in the region {region}");
            return Err(refuse(config, "tfvars.availability_zone", cause));
        }
        if own_subnet && !settings.security_groups.is_empty() {
            let cause = "existing security groups need an existing `subnet`";
            return Err(refuse(config, "ec2.security_groups", cause));
        }
        if settings.connect_to == Side::Public && !settings.public_ip {
            let cause = "hosts without a public address need `connect_to: private`";
            return Err(refuse(config, "ec2.public_ip", cause));
        }
        let mut hosts = Vec::new();
        for (kind, group) in instance_kinds(config)? {
            hosts.extend(settings.hosts(config, kind, group)?);
        }
        let name: String = read(config, "tfvars.cluster_name")?;
        Ok(Self {
            ssh_port: read(config, "ssh.port")?,
            lifetime: lifetime(config)?,
            tags: tags(config, &name)?,
            settings,
            name,
            region,
            zone,
            hosts,
        })
    }
}

impl Settings {
    fn hosts(&self, config: &Config, kind: &str, group: &'static str) -> Result<Vec<HostSpec>> {
        let count_key = format!("tfvars.{kind}_instance_count");
        let count = u32::from(read_opt::<u16>(config, &count_key)?.unwrap_or(0));
        if count == 0 {
            return Ok(Vec::new());
        }
        let usual = match kind {
            "configsvr" => &self.configsvr_instance_type,
            _ => &self.instance_type,
        };
        let instance_type = read_opt(config, &format!("tfvars.{kind}_instance_type"))?;
        let instance_type: String = instance_type.unwrap_or_else(|| usual.clone());
        let mut first = None;
        let range = ADDRESSES.iter().find(|(name, ..)| *name == kind);
        if let Some(&(_, offset, most)) = range.filter(|_| self.subnet.is_none()) {
            if count > most {
                let cause =
                    format!("at most {most} fit in a cluster's own subnet; give ec2.subnet");
                return Err(refuse(config, &count_key, cause));
            }
            first = Some(self.network(config)? + offset);
        }
        let image = self.image(config, &instance_type)?;
        let disks = self.disks(config, kind, &instance_type)?;
        let label = if kind == "workload" {
            "workloadclient"
        } else {
            kind
        };
        let host = |index| HostSpec {
            group,
            label: format!("{label}-{index}"),
            image: image.clone(),
            private_ip: first.map(|first| Ipv4Addr::from_bits(first + index)),
            placed: self.placement_group && kind != "configsvr" && can_be_placed(&instance_type),
            instance_type: instance_type.clone(),
            disks: disks.clone(),
        };
        Ok((0..count).map(host).collect())
    }

    fn network(&self, config: &Config) -> Result<u32> {
        let parsed = self
            .subnet_cidr
            .split_once('/')
            .and_then(|(address, bits)| {
                let address = address.parse::<Ipv4Addr>().ok()?.to_bits();
                (bits.parse::<u8>().ok()? <= 24 && address % 256 == 0).then_some(address)
            });
        let cause = "expected a range like 10.2.0.0/24, and none smaller";
        parsed.ok_or_else(|| refuse(config, "ec2.subnet_cidr", cause))
    }

    fn image(&self, config: &Config, instance_type: &str) -> Result<ImageQuery> {
        let image: String = read(config, "tfvars.image")?;
        if image.starts_with("ami-") {
            return Ok(ImageQuery::Id(image));
        }
        let Some(Family { owner, name }) = self.images.get(&image) else {
            let known = Vec::from_iter(self.images.keys().map(String::as_str)).join(", ");
            let cause = format!("`{image}` is neither an ami- id nor in ec2.images ({known})");
            return Err(refuse(config, "tfvars.image", cause));
        };
        Ok(ImageQuery::Newest {
            owner: owner.clone(),
            name: name.clone(),
            architecture: architecture(instance_type),
        })
    }

    fn disks(
        &self,
        config: &Config,
        kind: &str,
        instance_type: &str,
    ) -> Result<Vec<(String, Disk)>> {
        let mut disks = vec![Disk::InstanceStore(0), Disk::InstanceStore(1)];
        if kind.ends_with("_ebs") {
            let size = read_opt(config, "tfvars.mongod_ebs_size")?.unwrap_or(self.ebs_size);
            let iops = read_opt(config, &format!("tfvars.{kind}_iops"))?.unwrap_or(self.ebs_iops);
            let blank = Disk::Blank { size, iops };
            disks.push(match kind {
                "mongod_seeded_ebs" => Disk::Seeded {
                    snapshot: read(config, "tfvars.mongod_seeded_ebs_snapshot_id")?,
                    iops,
                },
                _ => blank.clone(),
            });
            disks.push(blank);
        }
        let devices = ('c'..).map(|letter| format!("/dev/sd{letter}"));
        let unasked = if hides_its_disks(instance_type) { 0 } else { 2 };
        Ok(devices.zip(disks).skip(unasked).collect())
    }
}

/// A `g` after the generation's digit means Graviton, as in c7gn.
fn architecture(instance_type: &str) -> &'static str {
    let family = instance_type.split(['.', '-']).next().unwrap_or_default();
    let options = family.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    match options.contains('g') || family == "a1" {
        true => "arm64",
        false => "x86_64",
    }
}

/// Types from before NVMe attach only the instance stores that a launch asks for.
fn hides_its_disks(instance_type: &str) -> bool {
    let old = ["c1", "c3", "d2", "h1", "i2", "m1", "m2", "m3", "r3", "x1"];
    old.iter().any(|start| instance_type.starts_with(start))
}

/// EC2 refuses burstable, flex and the oldest types in a cluster placement group.
fn can_be_placed(instance_type: &str) -> bool {
    let refused = ["t1", "t2", "t3", "t4", "m1", "m2", "m3", "c1", "mac"];
    !refused.iter().any(|start| instance_type.starts_with(start))
        && !instance_type.contains("-flex")
}

fn lifetime(config: &Config) -> Result<Duration> {
    let key = format!("tfvars.tags.{LIFETIME}");
    let hours: f64 = read(config, &key)?;
    let lifetime = Duration::try_from_secs_f64(hours * 3600.0).ok();
    let lifetime = lifetime.filter(|lifetime| lifetime.as_secs() > 0);
    lifetime.ok_or_else(|| refuse(config, &key, "expected a number of hours above 0"))
}

/// The tags that DSI gives, and the task's own.
fn tags(config: &Config, cluster_name: &str) -> Result<Tags> {
    let fixed = [
        ("test_setup", "dsi"),
        ("test_topology", cluster_name),
        ("status", "running"),
    ];
    let mut tags: Tags = fixed.map(|(k, v)| (k.to_owned(), v.to_owned())).into();
    let own = config.keys(&format!("{MODULE}.tfvars.tags"))?.into_iter();
    let own = own.filter(|key| key != LIFETIME);
    let paths = own.map(|key| (format!("{MODULE}.tfvars.tags.{key}"), key));
    for (path, key) in paths.chain([("runtime.task_id".to_owned(), "task_id".to_owned())]) {
        let text = match config.read_opt(&path)? {
            None | Some(serde_json::Value::Null) => continue,
            Some(serde_json::Value::String(text)) => text,
            Some(other) => other.to_string(),
        };
        tags.insert(key, text.chars().take(LONGEST_TAG).collect());
    }
    Ok(tags)
}
