//! Bringing deployments up: launching servers, forming replica sets, adding shards and the user.

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use mongodb::bson::{Bson, Document, doc};

use super::admin::{Admin, Login, documents, retry, to_document};
use super::limit;
use super::server::{Clean, Server};
use super::topology::{Deployment, ReplicaSet, Sharded};
use crate::base::error::{Error, Result};
use crate::runtime::task_run::TaskRun;

/// Starts servers. Each step looks at what is there already, so one path serves a first start,
/// a restart, and data that was put in place beforehand.
pub(super) struct Starter<'a> {
    pub(super) run: &'a TaskRun,
    /// Overrides each node's own flags.
    pub(super) clean: Option<Clean>,
    /// The endpoints to launch, when the other servers are running.
    pub(super) only: Option<Vec<String>>,
}

impl Starter<'_> {
    pub(super) async fn start_all(&self, deployments: &[Deployment]) -> Result<()> {
        try_join_all(deployments.iter().map(|one| self.start(one)))
            .await
            .map(drop)
    }

    pub(super) fn start<'a>(&'a self, deployment: &'a Deployment) -> BoxFuture<'a, Result<()>> {
        async move {
            match deployment {
                Deployment::Standalone(server) => {
                    self.launch(server).await?;
                    // With a set's name it waits to be added to that set, and takes no writes.
                    if server.text("replication.replSetName").is_some() {
                        return Ok(());
                    }
                    self.create_user(server, 1).await
                }
                Deployment::ReplicaSet(set) => self.replica_set(set).await,
                Deployment::Sharded(cluster) => self.sharded(cluster).await,
            }
        }
        .boxed()
    }

    fn launches(&self, server: &Server) -> bool {
        self.only
            .as_ref()
            .is_none_or(|only| only.contains(&server.endpoint()))
    }

    async fn launch(&self, server: &Server) -> Result<()> {
        if !self.launches(server) {
            return Ok(());
        }
        server
            .launch(self.run, self.clean.unwrap_or(server.clean))
            .await
    }

    async fn replica_set(&self, set: &ReplicaSet) -> Result<()> {
        try_join_all(set.servers.iter().map(|server| self.launch(server))).await?;
        let members: Vec<_> = set.members().collect();
        if !members.iter().all(|server| self.launches(server)) {
            // The rest of the set kept running, so no election is needed.
            let restarted = members.iter().filter(|server| self.launches(server));
            try_join_all(restarted.map(|server| self.await_member(server))).await?;
            return Ok(());
        }
        let configured: Vec<_> = members
            .iter()
            .enumerate()
            .map(|(index, server)| member_document(index, server))
            .collect();
        let leader = members[first_of_highest_priority(&configured)];
        let admin = Admin::anonymous(leader).await?;
        let fresh = self.initiate(set, &admin, configured).await?;
        let stepper = if fresh {
            Admin::anonymous(leader).await?
        } else {
            Admin::logged_in(self.run, leader).await?
        };
        retry(self.run, limit(self.run, "election_ms")?, || async {
            if admin.is_primary().await? {
                return Ok(());
            }
            // Calling an election saves the ten seconds that the set would wait for one.
            // It is refused while the others are not ready, and without a login.
            let _ = stepper.command(doc! {"replSetStepUp": 1}).await;
            Err(Error::test(format!(
                "{leader} did not become primary of {}",
                set.name
            )))
        })
        .await?;
        try_join_all(members.iter().map(|server| self.await_member(server))).await?;
        let holds_data =
            |server: &&&Server| !server.member_is("arbiterOnly") && !server.is_delayed();
        self.create_user(leader, members.iter().filter(holds_data).count())
            .await
    }

    /// Returns whether the set is new.
    async fn initiate(
        &self,
        set: &ReplicaSet,
        admin: &Admin,
        members: Vec<Document>,
    ) -> Result<bool> {
        let mut conf = to_document(&set.conf);
        conf.extend(doc! {"_id": &set.name, "members": members});
        retry(self.run, limit(self.run, "election_ms")?, || async {
            if admin.hello().await?.contains_key("setName") {
                return Ok(false);
            }
            let reply = admin.command(doc! {"replSetInitiate": conf.clone()}).await;
            reply
                .map(|_| true)
                .map_err(|error| match error.to_string() {
                    text if ["InvalidReplicaSetConfig", "BadValue", "IDL"]
                        .iter()
                        .any(|name| text.contains(name)) =>
                    {
                        Error::input(text)
                    }
                    _ => error,
                })
        })
        .await
    }

    async fn await_member(&self, server: &Server) -> Result<()> {
        await_member(self.run, server, limit(self.run, "election_ms")?).await
    }

    /// Creates the user unless it is there, and waits until `copies` servers have it.
    async fn create_user(&self, server: &Server, copies: usize) -> Result<()> {
        let Some(login) = Login::read(self.run)?.filter(|_| self.launches(server)) else {
            return Ok(());
        };
        let (anonymous, known) = (
            Admin::anonymous(server).await?,
            Admin::logged_in(self.run, server).await?,
        );
        // Config servers take no other write concern than 1 and majority.
        let copies = match server.text("sharding.clusterRole") {
            Some(_) => Bson::from("majority"),
            None => Bson::from(i32::try_from(copies).unwrap_or(1)),
        };
        retry(self.run, limit(self.run, "election_ms")?, || async {
            let users = known.command(doc! {"usersInfo": &login.username}).await;
            if users.is_ok_and(|users| documents(&users, "users").next().is_some()) {
                return Ok(());
            }
            let create = doc! {
                "createUser": &login.username,
                "pwd": &login.password,
                "roles": [{"role": "root", "db": "admin"}],
                "writeConcern": {"w": copies.clone()},
            };
            anonymous.command(create).await.map(drop)
        })
        .await
    }

    async fn sharded(&self, cluster: &Sharded) -> Result<()> {
        let routers = async {
            // mongos does not finish starting before the config servers have a primary.
            self.replica_set(&cluster.config_set).await?;
            try_join_all(cluster.routers.iter().map(|router| self.launch(router))).await
        };
        let shards = try_join_all(cluster.shards.iter().map(|shard| self.start(shard)));
        tokio::try_join!(routers, shards)?;
        if !self.launches(&cluster.routers[0]) {
            return Ok(());
        }
        let time_limit = limit(self.run, "election_ms")?;
        let admin = Admin::logged_in(self.run, &cluster.routers[0]).await?;
        if count_shards(self.run, &admin).await? < cluster.shards.len() {
            for shard in &cluster.shards {
                let seeds = match shard {
                    Deployment::ReplicaSet(set) => set.seed_list(),
                    other => other.servers()[0].endpoint(),
                };
                retry(self.run, time_limit, || {
                    admin.command(doc! {"addShard": &seeds})
                })
                .await?;
            }
        }
        if cluster.disable_balancer {
            retry(self.run, time_limit, || {
                admin.command(doc! {"balancerStop": 1})
            })
            .await?;
        }
        for router in cluster
            .routers
            .iter()
            .filter(|router| self.launches(router))
        {
            let admin = Admin::logged_in(self.run, router).await?;
            retry(self.run, time_limit, || async {
                match count_shards(self.run, &admin).await? {
                    seen if seen >= cluster.shards.len() => Ok(()),
                    seen => Err(Error::test(format!("{router} sees only {seen} shards"))),
                }
            })
            .await?;
        }
        Ok(())
    }
}

async fn count_shards(run: &TaskRun, admin: &Admin) -> Result<usize> {
    let reply = retry(run, limit(run, "election_ms")?, || {
        admin.command(doc! {"listShards": 1})
    })
    .await?;
    Ok(documents(&reply, "shards").count())
}

/// Waits until `server` is a primary, a secondary or an arbiter.
pub(super) async fn await_member(
    run: &TaskRun,
    server: &Server,
    time_limit: std::time::Duration,
) -> Result<()> {
    let admin = Admin::anonymous(server).await?;
    retry(run, time_limit, || async {
        let hello = match admin.hello().await {
            Ok(hello) => hello,
            // Stop waiting if the server has ended.
            Err(_) if !server.has_process(run).await? => return Ok(Err(())),
            Err(error) => return Err(error),
        };
        if ["ismaster", "secondary", "arbiterOnly"]
            .iter()
            .any(|role| hello.get_bool(role) == Ok(true))
        {
            Ok(Ok(()))
        } else {
            Err(Error::test(format!("{server} did not become a secondary")))
        }
    })
    .await?
    .map_err(|()| Error::test(format!("{server} stopped while it joined its replica set")))
}

/// The first member is favoured, so that a test knows its primary in advance.
pub(super) fn member_document(index: usize, server: &Server) -> Document {
    let mut member = to_document(&server.member);
    let voteless = member.get("votes") == Some(&Bson::Int32(0));
    let priority = match index {
        _ if server.member_is("arbiterOnly") || server.member_is("hidden") || voteless => 0,
        0 => 2,
        _ => 1,
    };
    member.entry("priority".into()).or_insert(priority.into());
    member
        .extend(doc! {"_id": i32::try_from(index).unwrap_or(i32::MAX), "host": server.endpoint()});
    member
}

fn first_of_highest_priority(members: &[Document]) -> usize {
    let priority = |index: &usize| match members[*index].get("priority") {
        Some(Bson::Int32(priority)) => f64::from(*priority),
        Some(Bson::Double(priority)) => *priority,
        _ => 0.0,
    };
    let last_of_equals_wins = (0..members.len()).rev();
    last_of_equals_wins
        .max_by(|a, b| priority(a).total_cmp(&priority(b)))
        .unwrap_or(0)
}
