//! What `mongodb_setup.topology` describes: servers, replica sets and sharded clusters.

use perflane_formats::yaml::Node;

use super::server::{Role, Server};
use crate::base::error::Result;
use crate::runtime::task_run::TaskRun;

const KEYS: [&str; 8] = [
    "cluster_type",
    "mongod",
    "mongos",
    "configsvr",
    "configsvr_type",
    "shard",
    "rs_conf",
    "disable_balancer",
];
const CONFIG_SET: &str = "configSvrRS";

pub(super) struct ReplicaSet {
    pub(super) name: String,
    pub(super) conf: Node,
    /// Detached ones included.
    pub(super) servers: Vec<Server>,
}

pub(super) struct Sharded {
    pub(super) config_set: ReplicaSet,
    pub(super) shards: Vec<Deployment>,
    pub(super) routers: Vec<Server>,
    pub(super) disable_balancer: bool,
}

/// One entry of the topology, or one shard.
pub(super) enum Deployment {
    Standalone(Box<Server>),
    ReplicaSet(ReplicaSet),
    Sharded(Sharded),
}

impl ReplicaSet {
    pub(super) fn members(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter().filter(|server| !server.detached)
    }

    /// `name/host:port,...`, as mongos and `addShard` want it.
    pub(super) fn seed_list(&self) -> String {
        // A hidden member in the list makes `addShard` fail.
        let visible = self.members().filter(|server| !server.member_is("hidden"));
        let endpoints: Vec<_> = visible.map(Server::endpoint).collect();
        format!("{}/{}", self.name, endpoints.join(","))
    }
}

impl Deployment {
    pub(super) fn servers(&self) -> Vec<&Server> {
        match self {
            Self::Standalone(server) => vec![server],
            Self::ReplicaSet(set) => set.servers.iter().collect(),
            Self::Sharded(cluster) => {
                let shards = cluster.shards.iter().flat_map(Self::servers);
                let others = cluster.config_set.servers.iter().chain(&cluster.routers);
                shards.chain(others).collect()
            }
        }
    }

    fn replica_sets(&self) -> Vec<&ReplicaSet> {
        match self {
            Self::Standalone(_) => Vec::new(),
            Self::ReplicaSet(set) => vec![set],
            Self::Sharded(cluster) => {
                let shards = cluster.shards.iter().flat_map(Self::replica_sets);
                shards.chain([&cluster.config_set]).collect()
            }
        }
    }
}

pub(super) struct Topology {
    pub(super) deployments: Vec<Deployment>,
}

impl Topology {
    pub(super) fn read(run: &TaskRun) -> Result<Self> {
        let mut reader = Reader {
            run,
            unnamed_sets: 0,
        };
        let entries = run.config.items("mongodb_setup.topology")?;
        let deployments = entries.iter().map(|path| reader.deployment(path, &[]));
        let topology = Self {
            deployments: deployments.collect::<Result<_>>()?,
        };
        topology.refuse_clashes(run)?;
        Ok(topology)
    }

    pub(super) fn servers(&self) -> Vec<&Server> {
        self.deployments
            .iter()
            .flat_map(Deployment::servers)
            .collect()
    }

    pub(super) fn replica_sets(&self) -> Vec<&ReplicaSet> {
        self.deployments
            .iter()
            .flat_map(Deployment::replica_sets)
            .collect()
    }

    /// The servers of the node, replica set or cluster that has this id.
    pub(super) fn named(&self, id: &str) -> Vec<&Server> {
        let mut servers = self.servers();
        servers.retain(|server| server.ids.iter().any(|own| own == id));
        servers
    }

    fn refuse_clashes(&self, run: &TaskRun) -> Result<()> {
        let servers = self.servers();
        for (index, server) in servers.iter().enumerate() {
            for other in servers[..index]
                .iter()
                .filter(|other| other.address == server.address)
            {
                let shared = if other.port == server.port {
                    "net.port"
                } else if other.db_path.is_some() && other.db_path == server.db_path {
                    "storage.dbPath"
                } else if other.log_path == server.log_path {
                    "systemLog.path"
                } else {
                    continue;
                };
                let cause = format!(
                    "this node shares its host and its {shared} with {}; give it its own in config_file",
                    other.path
                );
                return Err(run.config.refuse(&server.path, cause));
            }
        }
        Ok(())
    }
}

struct Reader<'a> {
    run: &'a TaskRun,
    unnamed_sets: usize,
}

impl Reader<'_> {
    /// `outer` holds the ids of what this deployment is part of.
    fn deployment(&mut self, path: &str, outer: &[String]) -> Result<Deployment> {
        let config = &self.run.config;
        config.refuse_misspellings(path, &KEYS)?;
        let type_path = format!("{path}.cluster_type");
        let id: Option<String> = config.read_opt(&format!("{path}.id"))?;
        let ids: Vec<_> = outer.iter().cloned().chain(id.clone()).collect();
        match config.read::<String>(&type_path)?.as_str() {
            "standalone" => {
                let server = Server::read(self.run, path, Role::Mongod, outer)?;
                Ok(Deployment::Standalone(Box::new(server)))
            }
            "replset" => {
                let name = id.unwrap_or_else(|| {
                    self.unnamed_sets += 1;
                    format!("rs{}", self.unnamed_sets - 1)
                });
                let conf = config.find(&format!("{path}.rs_conf"))?;
                let conf = conf.unwrap_or_else(Node::empty_map);
                self.replica_set(path, Role::Mongod, name, conf, &ids)
                    .map(Deployment::ReplicaSet)
            }
            "sharded_cluster" if path.split('.').count() == 3 => {
                self.sharded(path, &ids).map(Deployment::Sharded)
            }
            other => Err(config.refuse(
                &type_path,
                format!("`{other}` cannot stand here; use standalone, replset or, at the top, sharded_cluster"),
            )),
        }
    }

    fn servers(&self, path: &str, role: Role, ids: &[String]) -> Result<Vec<Server>> {
        let nodes = self.run.config.items(&format!("{path}.{role}"))?;
        let servers = nodes
            .iter()
            .map(|node| Server::read(self.run, node, role, ids));
        let servers = servers.collect::<Result<Vec<_>>>()?;
        if servers.iter().all(|server| server.detached) {
            let cause = format!("needs a `{role}` list with a node that is not detached");
            return Err(self.run.config.refuse(path, cause));
        }
        Ok(servers)
    }

    fn replica_set(
        &self,
        path: &str,
        role: Role,
        name: String,
        conf: Node,
        ids: &[String],
    ) -> Result<ReplicaSet> {
        let mut servers = self.servers(path, role, ids)?;
        for server in &mut servers {
            server.config.set("replication.replSetName", name.as_str());
        }
        Ok(ReplicaSet {
            name,
            conf,
            servers,
        })
    }

    fn sharded(&mut self, path: &str, ids: &[String]) -> Result<Sharded> {
        let config = &self.run.config;
        let type_path = format!("{path}.configsvr_type");
        if config
            .read_opt::<String>(&type_path)?
            .is_some_and(|kind| kind != "csrs")
        {
            return Err(config.refuse(&type_path, "only `csrs` is supported"));
        }
        let conf = Node::map([("configsvr", true)]);
        let mut config_set =
            self.replica_set(path, Role::Configsvr, CONFIG_SET.into(), conf, ids)?;
        for server in &mut config_set.servers {
            server.config.set("sharding.clusterRole", "configsvr");
        }
        let mut routers = self.servers(path, Role::Mongos, ids)?;
        for router in &mut routers {
            router
                .config
                .set("sharding.configDB", config_set.seed_list());
        }
        let disable_balancer = config.read_opt(&format!("{path}.disable_balancer"))?;
        let shards = config.items(&format!("{path}.shard"))?;
        let shards = shards.iter().map(|shard| self.deployment(shard, ids));
        Ok(Sharded {
            config_set,
            shards: shards.collect::<Result<_>>()?,
            routers,
            disable_balancer: disable_balancer.unwrap_or(true),
        })
    }
}
