# A three-member replica set in MongoDB Atlas. docs/atlas.md lists the secrets that it needs.

atlas:
  api:
    root: https://cloud.mongodb.com/api/atlas/v2
    group_id: ${runtime_secret.atlas_group_id}
  clusters:
    - clusterType: REPLICASET
      mongoDBMajorVersion: "8.0"
      replicationSpecs:
        - regionConfigs:
            - providerName: AWS
              regionName: US_WEST_2  # where the workload client is by default
              priority: 7
              electableSpecs: {instanceSize: M30, nodeCount: 3}

authentication:
  username: ${runtime_secret.atlas_database_user}
  password: ${runtime_secret.atlas_database_password}

meta:
  is_atlas: true
  is_replset: true
  secondaries: 2
  hosts: ${mongodb_setup.out.atlas.clusters.0.hosts}
  hostname: ${mongodb_setup.out.atlas.clusters.0.hostname}
  port: ${mongodb_setup.out.atlas.clusters.0.port}
  mongodb_url: mongodb://${mongodb_setup.authentication.url.True}${mongodb_setup.out.atlas.clusters.0.mongodb_url}
  mongodb_shell_url: ${mongodb_setup.meta.mongodb_url}

post_task:
  - on_atlas: {retrieve_logs: true}
