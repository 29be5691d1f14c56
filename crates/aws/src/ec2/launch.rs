//! Makes what a [`Spec`] asks for, and notes each resource as it is made.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use perflane_dsi::{Error, Result};
use tokio_util::sync::CancellationToken;

use super::keys::Login;
use super::spec::{HostSpec, Spec, Tenancy};
use super::{Details, Launched, SETTLES_WITHIN};
use crate::api::{Disk, Ec2, Image, ImageQuery, Launch, New, Resource, Step, Tags};
use crate::fault::{Fault, Patience, Reply};

pub(crate) struct Maker<'a> {
    pub(crate) ec2: &'a dyn Ec2,
    pub(crate) spec: &'a Spec,
    pub(crate) cluster: &'a str,
    pub(crate) tags: Tags,
    pub(crate) login: &'a Login,
    pub(crate) cancel: &'a CancellationToken,
}

/// Where the instances go.
struct Ground {
    subnet: String,
    security_groups: Vec<String>,
    placement_group: Option<String>,
}

impl Maker<'_> {
    pub(crate) async fn make(&self, details: &mut Details) -> Result<()> {
        // Looked up first, since a missing image should cost nothing.
        let mut images = BTreeMap::new();
        for host in &self.spec.hosts {
            if !images.contains_key(&host.image) {
                images.insert(&host.image, self.image(&host.image).await?);
            }
        }
        let ground = self.prepare(&mut details.made).await?;
        for host in &self.spec.hosts {
            let image = &images[&host.image];
            let id = self.launch(host, image, &ground, &mut details.made).await?;
            let HostSpec {
                label,
                instance_type,
                ..
            } = host;
            tracing::info!("launched {label} as {id}: {instance_type}, {}", image.id);
            details.hosts.push(Launched {
                group: host.group.to_owned(),
                instance: id,
                instance_type: instance_type.clone(),
                image: image.id.clone(),
                host_key: None,
            });
        }
        Ok(())
    }

    fn patience(&self, limit: Duration) -> Result<Patience<'_>> {
        let cancel = self.cancel;
        match cancel.is_cancelled() {
            true => Err(Error::cancelled()),
            false => Ok(Patience { limit, cancel }),
        }
    }

    /// Whether the fault may only mean that something we have just made is not known everywhere.
    fn is_early(&self, fault: &Fault) -> bool {
        let settings = &self.spec.settings;
        let mut existing = settings.subnet.iter().chain(&settings.security_groups);
        fault.is_not_found() && !existing.any(|id| fault.message.contains(id))
    }

    async fn call<T, F: Future<Output = Reply<T>>>(&self, call: impl Fn() -> F) -> Result<T> {
        let patience = self.patience(SETTLES_WITHIN)?;
        Ok(patience.retry(|fault| self.is_early(fault), call).await?)
    }

    async fn apply(&self, step: Step<'_>) -> Result<()> {
        let apply = || async {
            match self.ec2.apply(&step).await {
                Err(fault) if fault.is_done_already() => Ok(()),
                reply => reply,
            }
        };
        self.call(apply).await
    }

    fn tags(&self, label: &str) -> Tags {
        let mut tags = self.tags.clone();
        tags.insert("Name".into(), format!("dsi-{}-{label}", self.spec.name));
        tags
    }

    async fn create(&self, new: New<'_>, made: &mut Vec<Resource>) -> Result<String> {
        let tags = self.tags(self.cluster);
        let id = self.call(|| self.ec2.create(&new, &tags)).await?;
        Ok(note(&new, id, made))
    }

    async fn image(&self, query: &ImageQuery) -> Result<Image> {
        let found = self.call(|| self.ec2.images(query)).await?;
        let newest = found.into_iter().max_by(|a, b| a.created.cmp(&b.created));
        newest.ok_or_else(|| {
            let wanted = match query {
                ImageQuery::Id(id) => id.clone(),
                ImageQuery::Newest {
                    owner,
                    name,
                    architecture,
                } => {
                    format!("of {owner} named {name} for {architecture}")
                }
            };
            Error::input(format!("{} has no image {wanted}", self.spec.region))
        })
    }

    async fn prepare(&self, made: &mut Vec<Resource>) -> Result<Ground> {
        let (settings, name) = (&self.spec.settings, &format!("perflane-{}", self.cluster));
        let (vpc, subnet) = match &settings.subnet {
            Some(subnet) => (self.vpc_of(subnet).await?, subnet.clone()),
            None => self.make_network(made).await?,
        };
        let mut security_groups = settings.security_groups.clone();
        if security_groups.is_empty() {
            let group = self
                .create(New::SecurityGroup { vpc: &vpc, name }, made)
                .await?;
            let admit = Step::Admit {
                group: &group,
                ssh_port: self.spec.ssh_port,
                ssh_from: &settings.ssh_from,
            };
            self.apply(admit).await?;
            security_groups.push(group);
        }
        let placement_group = match self.spec.hosts.iter().any(|host| host.placed) {
            true => Some(self.create(New::PlacementGroup { name }, made).await?),
            false => None,
        };
        Ok(Ground {
            subnet,
            security_groups,
            placement_group,
        })
    }

    async fn vpc_of(&self, subnet: &str) -> Result<String> {
        let vpc = self.call(|| self.ec2.vpc_of(subnet)).await?;
        vpc.ok_or_else(|| Error::input(format!("{} has no subnet {subnet}", self.spec.region)))
    }

    /// Gives the VPC and its subnet.
    async fn make_network(&self, made: &mut Vec<Resource>) -> Result<(String, String)> {
        let (settings, zone) = (&self.spec.settings, &self.spec.zone);
        let vpc = &self
            .create(
                New::Vpc {
                    cidr: &settings.vpc_cidr,
                },
                made,
            )
            .await?;
        self.apply(Step::EnableHostNames { vpc }).await?;
        let cidr = &settings.subnet_cidr;
        let subnet = self.create(New::Subnet { vpc, cidr, zone }, made).await?;
        let gateway = &self.create(New::Gateway, made).await?;
        if let Some(noted) = made.last_mut() {
            noted.attached_to = Some(vpc.clone());
        }
        self.apply(Step::Attach { gateway, vpc }).await?;
        let table = &self.main_route_table(vpc).await?;
        self.apply(Step::DefaultRoute { table, gateway }).await?;
        Ok((vpc.clone(), subnet))
    }

    async fn main_route_table(&self, vpc: &str) -> Result<String> {
        let mut pauses = self.patience(SETTLES_WITHIN)?.pauses();
        loop {
            match self.call(|| self.ec2.main_route_table(vpc)).await? {
                Some(table) => return Ok(table),
                None if pauses.next().await => {}
                None => return Err(Error::infrastructure(format!("{vpc} has no route table"))),
            }
        }
    }

    async fn launch(
        &self,
        host: &HostSpec,
        image: &Image,
        ground: &Ground,
        made: &mut Vec<Resource>,
    ) -> Result<String> {
        let settings = &self.spec.settings;
        let root = Disk::Root {
            size: settings.root_size.into(),
        };
        let launch = Launch {
            // Every try is the same request, so EC2 launches one instance however many arrive.
            token: format!("perflane-{}-{}", self.cluster, host.label),
            image: &image.id,
            instance_type: &host.instance_type,
            subnet: &ground.subnet,
            security_groups: &ground.security_groups,
            private_ip: host.private_ip.map(|address| address.to_string()),
            public_ip: settings.public_ip,
            placement_group: ground.placement_group.as_deref().filter(|_| host.placed),
            tenancy: match settings.tenancy {
                Tenancy::Default => "default",
                Tenancy::Dedicated => "dedicated",
            },
            key_name: self.login.key_name.as_deref(),
            user_data: self.login.user_data.as_deref(),
            disks: [vec![(image.root_device.clone(), root)], host.disks.clone()].concat(),
        };
        let (new, tags) = (New::Instance(&launch), self.tags(&host.label));
        let wait = Duration::from_millis(settings.capacity_wait_ms);
        let (for_capacity, settling) = (self.patience(wait)?, self.patience(SETTLES_WITHIN)?);
        let said = AtomicBool::new(false);
        let is_full = |fault: &Fault| {
            if fault.lacks_capacity() && !said.swap(true, Ordering::Relaxed) {
                tracing::warn!("{fault}; trying for up to {wait:.0?}");
            }
            fault.lacks_capacity()
        };
        let run = || {
            settling.retry(
                |fault| self.is_early(fault),
                || self.ec2.create(&new, &tags),
            )
        };
        let id = for_capacity.retry(is_full, run).await?;
        Ok(note(&new, id, made))
    }
}

fn note(new: &New<'_>, id: String, made: &mut Vec<Resource>) -> String {
    made.push(Resource {
        kind: new.kind(),
        id: id.clone(),
        attached_to: None,
        tags: Tags::new(),
    });
    id
}
