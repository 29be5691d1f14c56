use async_trait::async_trait;
use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{
    AttributeBooleanValue, BlockDeviceMapping, EbsBlockDevice, Filter, HttpTokensState,
    InstanceMetadataOptionsRequest, InstanceNetworkInterfaceSpecification, IpPermission, IpRange,
    Placement, PlacementStrategy, ResourceType, ShutdownBehavior, Tag, TagSpecification,
    UserIdGroupPair, VolumeType,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::send;
use crate::api::{
    Disk, Ec2, Image, ImageQuery, Instance, Kind, Launch, New, Page, Resource, Step, Tags,
};
use crate::fault::{Fault, NO_ANSWER, Reply};

const PAGE: i32 = 500;
const NOT_TERMINATED: [&str; 5] = ["pending", "running", "shutting-down", "stopping", "stopped"];

#[async_trait]
impl Ec2 for Client {
    async fn images(&self, query: &ImageQuery) -> Reply<Vec<Image>> {
        let request = self.describe_images().include_deprecated(true);
        let request = match query {
            ImageQuery::Id(id) => request.image_ids(id),
            ImageQuery::Newest {
                owner,
                name,
                architecture,
            } => request
                .owners(owner)
                .filters(filter("name", &[name]))
                .filters(filter("architecture", &[architecture]))
                .filters(filter("state", &["available"])),
        };
        let images = send!("ec2:DescribeImages", request)?.images;
        let images = images.into_iter().flatten().filter_map(|image| {
            Some(Image {
                id: image.image_id?,
                created: image.creation_date.unwrap_or_default(),
                root_device: image.root_device_name?,
            })
        });
        Ok(images.collect())
    }

    async fn vpc_of(&self, subnet: &str) -> Reply<Option<String>> {
        let request = self
            .describe_subnets()
            .filters(filter("subnet-id", &[subnet]));
        let reply = send!("ec2:DescribeSubnets", request)?;
        Ok(reply
            .subnets()
            .first()
            .and_then(|subnet| subnet.vpc_id.clone()))
    }

    async fn main_route_table(&self, vpc: &str) -> Reply<Option<String>> {
        let request = self
            .describe_route_tables()
            .filters(filter("vpc-id", &[vpc]))
            .filters(filter("association.main", &["true"]));
        let reply = send!("ec2:DescribeRouteTables", request)?;
        Ok(reply
            .route_tables()
            .first()
            .and_then(|table| table.route_table_id.clone()))
    }

    async fn create(&self, new: &New<'_>, tags: &Tags) -> Reply<String> {
        let tagged = |kind| tag_specification(kind, tags);
        let id = match *new {
            New::Vpc { cidr } => {
                let request = self.create_vpc().cidr_block(cidr);
                let request = request.tag_specifications(tagged(ResourceType::Vpc));
                send!("ec2:CreateVpc", request)?
                    .vpc
                    .and_then(|vpc| vpc.vpc_id)
            }
            New::Subnet { vpc, cidr, zone } => {
                let request = self.create_subnet().vpc_id(vpc).cidr_block(cidr);
                let request = request.availability_zone(zone);
                let request = request.tag_specifications(tagged(ResourceType::Subnet));
                send!("ec2:CreateSubnet", request)?
                    .subnet
                    .and_then(|subnet| subnet.subnet_id)
            }
            New::Gateway => {
                let request = self.create_internet_gateway();
                let request = request.tag_specifications(tagged(ResourceType::InternetGateway));
                let gateway = send!("ec2:CreateInternetGateway", request)?.internet_gateway;
                gateway.and_then(|gateway| gateway.internet_gateway_id)
            }
            New::SecurityGroup { vpc, name } => {
                let request = self.create_security_group().vpc_id(vpc).group_name(name);
                let request = request.description("The hosts of one perflane cluster");
                let request = request.tag_specifications(tagged(ResourceType::SecurityGroup));
                send!("ec2:CreateSecurityGroup", request)?.group_id
            }
            New::PlacementGroup { name } => {
                let request = self.create_placement_group().group_name(name);
                let request = request.strategy(PlacementStrategy::Cluster);
                let request = request.tag_specifications(tagged(ResourceType::PlacementGroup));
                send!("ec2:CreatePlacementGroup", request)?;
                Some(name.to_owned())
            }
            New::Instance(launch) => run(self, launch, tags).await?,
        };
        id.ok_or_else(|| Fault {
            action: "a call to EC2",
            code: NO_ANSWER.to_owned(),
            message: "the reply names nothing that was made".to_owned(),
        })
    }

    async fn apply(&self, step: &Step<'_>) -> Reply<()> {
        match *step {
            Step::EnableHostNames { vpc } => {
                let on = AttributeBooleanValue::builder().value(true).build();
                let request = self
                    .modify_vpc_attribute()
                    .vpc_id(vpc)
                    .enable_dns_hostnames(on);
                send!("ec2:ModifyVpcAttribute", request).map(drop)
            }
            Step::Attach { gateway, vpc } => {
                let request = self.attach_internet_gateway().internet_gateway_id(gateway);
                send!("ec2:AttachInternetGateway", request.vpc_id(vpc)).map(drop)
            }
            Step::Detach { gateway, vpc } => {
                let request = self.detach_internet_gateway().internet_gateway_id(gateway);
                send!("ec2:DetachInternetGateway", request.vpc_id(vpc)).map(drop)
            }
            Step::DefaultRoute { table, gateway } => {
                let request = self
                    .create_route()
                    .route_table_id(table)
                    .gateway_id(gateway);
                send!(
                    "ec2:CreateRoute",
                    request.destination_cidr_block("0.0.0.0/0")
                )
                .map(drop)
            }
            Step::Admit {
                group,
                ssh_port,
                ssh_from,
            } => {
                let request = self.authorize_security_group_ingress().group_id(group);
                let request = request.set_ip_permissions(Some(rules(group, ssh_port, ssh_from)));
                send!("ec2:AuthorizeSecurityGroupIngress", request).map(drop)
            }
            Step::Tag { ids, tags } => {
                let request = self.create_tags().set_resources(Some(ids.to_vec()));
                send!("ec2:CreateTags", request.set_tags(Some(tag_list(tags)))).map(drop)
            }
        }
    }

    async fn instance(&self, id: &str) -> Reply<Option<Instance>> {
        let reply = send!(
            "ec2:DescribeInstances",
            self.describe_instances().instance_ids(id)
        )?;
        let found = reply
            .reservations()
            .first()
            .and_then(|r| r.instances().first());
        Ok(found.and_then(|instance| {
            Some(Instance {
                state: instance.state()?.name()?.as_str().to_owned(),
                state_reason: instance.state_reason().and_then(|r| r.message.clone()),
                private_ip: instance.private_ip_address.clone(),
                public_ip: instance.public_ip_address.clone(),
            })
        }))
    }

    async fn console(&self, id: &str, latest: bool) -> Reply<String> {
        let request = self.get_console_output().instance_id(id).latest(latest);
        let encoded = send!("ec2:GetConsoleOutput", request)?
            .output
            .unwrap_or_default();
        let bytes = STANDARD.decode(encoded.split_whitespace().collect::<String>());
        Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
    }

    async fn list(&self, kind: Kind, tag: (&str, &str), token: Option<String>) -> Reply<Page> {
        let tagged = filter(&format!("tag:{}", tag.0), &[tag.1]);
        let mut resources = Vec::new();
        let mut note = |id: Option<&str>, tags: &[Tag], attached_to: Option<&str>| {
            let pair = |tag: &Tag| Some((tag.key.clone()?, tag.value.clone()?));
            resources.extend(id.map(|id| Resource {
                kind,
                id: id.to_owned(),
                attached_to: attached_to.map(str::to_owned),
                tags: tags.iter().filter_map(pair).collect(),
            }));
        };
        macro_rules! page {
            ($action:literal, $request:expr) => {
                send!(
                    $action,
                    $request
                        .filters(tagged)
                        .max_results(PAGE)
                        .set_next_token(token)
                )?
            };
        }
        let next = match kind {
            Kind::Instance => {
                let live = filter("instance-state-name", &NOT_TERMINATED);
                let page = page!(
                    "ec2:DescribeInstances",
                    self.describe_instances().filters(live)
                );
                for found in page.reservations().iter().flat_map(|r| r.instances()) {
                    note(found.instance_id(), found.tags(), None);
                }
                page.next_token
            }
            Kind::PlacementGroup => {
                let request = self.describe_placement_groups().filters(tagged);
                for found in send!("ec2:DescribePlacementGroups", request)?.placement_groups() {
                    note(found.group_name(), found.tags(), None);
                }
                None
            }
            Kind::SecurityGroup => {
                let page = page!(
                    "ec2:DescribeSecurityGroups",
                    self.describe_security_groups()
                );
                for found in page.security_groups() {
                    note(found.group_id(), found.tags(), None);
                }
                page.next_token
            }
            Kind::Subnet => {
                let page = page!("ec2:DescribeSubnets", self.describe_subnets());
                for found in page.subnets() {
                    note(found.subnet_id(), found.tags(), None);
                }
                page.next_token
            }
            Kind::Gateway => {
                let page = page!(
                    "ec2:DescribeInternetGateways",
                    self.describe_internet_gateways()
                );
                for found in page.internet_gateways() {
                    let vpc = found.attachments().first().and_then(|a| a.vpc_id());
                    note(found.internet_gateway_id(), found.tags(), vpc);
                }
                page.next_token
            }
            Kind::Vpc => {
                let page = page!("ec2:DescribeVpcs", self.describe_vpcs());
                for found in page.vpcs() {
                    note(found.vpc_id(), found.tags(), None);
                }
                page.next_token
            }
        };
        Ok(Page { resources, next })
    }

    async fn delete(&self, kind: Kind, id: &str) -> Reply<()> {
        match kind {
            Kind::Instance => {
                let request = self.terminate_instances().instance_ids(id);
                send!("ec2:TerminateInstances", request).map(drop)
            }
            Kind::PlacementGroup => {
                let request = self.delete_placement_group().group_name(id);
                send!("ec2:DeletePlacementGroup", request).map(drop)
            }
            Kind::SecurityGroup => {
                let request = self.delete_security_group().group_id(id);
                send!("ec2:DeleteSecurityGroup", request).map(drop)
            }
            Kind::Subnet => send!("ec2:DeleteSubnet", self.delete_subnet().subnet_id(id)).map(drop),
            Kind::Gateway => {
                let request = self.delete_internet_gateway().internet_gateway_id(id);
                send!("ec2:DeleteInternetGateway", request).map(drop)
            }
            Kind::Vpc => send!("ec2:DeleteVpc", self.delete_vpc().vpc_id(id)).map(drop),
        }
    }
}

async fn run(client: &Client, launch: &Launch<'_>, tags: &Tags) -> Reply<Option<String>> {
    let interface = InstanceNetworkInterfaceSpecification::builder()
        .device_index(0)
        .subnet_id(launch.subnet)
        .set_groups(Some(launch.security_groups.to_vec()))
        .set_private_ip_address(launch.private_ip.clone())
        .associate_public_ip_address(launch.public_ip)
        .delete_on_termination(true);
    let placement = Placement::builder()
        .set_group_name(launch.placement_group.map(str::to_owned))
        .tenancy(launch.tenancy.into());
    let metadata = InstanceMetadataOptionsRequest::builder().http_tokens(HttpTokensState::Required);
    let request = client
        .run_instances()
        .client_token(&launch.token)
        .min_count(1)
        .max_count(1)
        .image_id(launch.image)
        .instance_type(launch.instance_type.into())
        .network_interfaces(interface.build())
        .placement(placement.build())
        .metadata_options(metadata.build())
        .instance_initiated_shutdown_behavior(ShutdownBehavior::Terminate)
        .set_key_name(launch.key_name.map(str::to_owned))
        .set_user_data(launch.user_data.map(|text| STANDARD.encode(text)))
        .set_block_device_mappings(Some(launch.disks.iter().map(mapping).collect()))
        .tag_specifications(tag_specification(ResourceType::Instance, tags))
        .tag_specifications(tag_specification(ResourceType::Volume, tags));
    let reply = send!("ec2:RunInstances", request)?;
    Ok(reply
        .instances()
        .first()
        .and_then(|instance| instance.instance_id.clone()))
}

fn mapping((device, disk): &(String, Disk)) -> BlockDeviceMapping {
    let mapping = BlockDeviceMapping::builder().device_name(device);
    let volume = EbsBlockDevice::builder().delete_on_termination(true);
    let fast = |iops| volume.clone().volume_type(VolumeType::Io1).iops(iops);
    let volume = match disk {
        Disk::InstanceStore(index) => {
            return mapping.virtual_name(format!("ephemeral{index}")).build();
        }
        Disk::Root { size } => volume
            .clone()
            .volume_type(VolumeType::Gp3)
            .volume_size(*size),
        Disk::Blank { size, iops } => fast(*iops).volume_size(*size).encrypted(true),
        Disk::Seeded { snapshot, iops } => fast(*iops).snapshot_id(snapshot),
    };
    mapping.ebs(volume.build()).build()
}

fn rules(group: &str, ssh_port: u16, ssh_from: &[String]) -> Vec<IpPermission> {
    let members = UserIdGroupPair::builder().group_id(group).build();
    let within = IpPermission::builder()
        .ip_protocol("-1")
        .user_id_group_pairs(members);
    let ssh = ssh_from.iter().map(|range| {
        IpPermission::builder()
            .ip_protocol("tcp")
            .from_port(ssh_port.into())
            .to_port(ssh_port.into())
            .ip_ranges(IpRange::builder().cidr_ip(range).build())
    });
    ssh.chain([within]).map(|rule| rule.build()).collect()
}

fn filter(name: &str, values: &[&str]) -> Filter {
    let values = values.iter().map(|&value| value.to_owned()).collect();
    Filter::builder()
        .name(name)
        .set_values(Some(values))
        .build()
}

fn tag_list(tags: &Tags) -> Vec<Tag> {
    let tag = |(key, value): (&String, &String)| Tag::builder().key(key).value(value).build();
    tags.iter().map(tag).collect()
}

fn tag_specification(kind: ResourceType, tags: &Tags) -> TagSpecification {
    let specification = TagSpecification::builder().resource_type(kind);
    specification.set_tags(Some(tag_list(tags))).build()
}
