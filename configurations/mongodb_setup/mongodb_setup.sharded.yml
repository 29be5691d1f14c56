# Two shards of one member each, a config server and a router.
journal_dir: null
mongod_config_file:
  storage:
    engine: ${bootstrap.storageEngine}
  sharding:
    clusterRole: shardsvr

topology:
  - id: cluster
    cluster_type: sharded_cluster
    configsvr:
      - public_ip: ${infrastructure_provisioning.out.configsvr.0.public_ip}
        private_ip: ${infrastructure_provisioning.out.configsvr.0.private_ip}
    mongos:
      - public_ip: ${infrastructure_provisioning.out.mongos.0.public_ip}
        private_ip: ${infrastructure_provisioning.out.mongos.0.private_ip}
    shard:
      - id: rs0
        cluster_type: replset
        mongod:
          - public_ip: ${infrastructure_provisioning.out.mongod.0.public_ip}
            private_ip: ${infrastructure_provisioning.out.mongod.0.private_ip}
      - id: rs1
        cluster_type: replset
        mongod:
          - public_ip: ${infrastructure_provisioning.out.mongod.1.public_ip}
            private_ip: ${infrastructure_provisioning.out.mongod.1.private_ip}

meta:
  mongodb_setup: sharded
  is_sharded: true
  primaries: 2
  hostname: ${mongodb_setup.topology.0.mongos.0.private_ip}
  port: 27017
  hosts: ${mongodb_setup.meta.hostname}:27017

validate:
  primaries:
    - ${mongodb_setup.topology.0.shard.0.mongod.0.private_ip}:27017
    - ${mongodb_setup.topology.0.shard.1.mongod.0.private_ip}:27017
