# A replica set of two members, and an empty node that the hook `add_member` can make the third.
journal_dir: null
mongod_config_file:
  storage:
    engine: ${bootstrap.storageEngine}

topology:
  - id: rs0
    cluster_type: replset
    mongod:
      - public_ip: ${infrastructure_provisioning.out.mongod.0.public_ip}
        private_ip: ${infrastructure_provisioning.out.mongod.0.private_ip}
        id: first
      - public_ip: ${infrastructure_provisioning.out.mongod.1.public_ip}
        private_ip: ${infrastructure_provisioning.out.mongod.1.private_ip}
        id: second
      - public_ip: ${infrastructure_provisioning.out.mongod.2.public_ip}
        private_ip: ${infrastructure_provisioning.out.mongod.2.private_ip}
        id: newcomer
        detached: true

meta:
  mongodb_setup: initial-sync
  is_replset: true
  secondaries: 1
  hostname: ${mongodb_setup.topology.0.mongod.0.private_ip}
  secondary: ${mongodb_setup.topology.0.mongod.1.private_ip}
  port: 27017
  hosts: ${mongodb_setup.meta.hostname}:27017,${mongodb_setup.meta.secondary}:27017
  mongodb_url: ${mongodb_setup.meta.mongodb_url_base}?replicaSet=rs0

validate:
  primaries: ["${mongodb_setup.meta.hostname}:27017"]
