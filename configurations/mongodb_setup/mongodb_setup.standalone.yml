# One mongod.
journal_dir: null
mongod_config_file:
  storage:
    engine: ${bootstrap.storageEngine}

topology:
  - public_ip: ${infrastructure_provisioning.out.mongod.0.public_ip}
    private_ip: ${infrastructure_provisioning.out.mongod.0.private_ip}
    id: server
    cluster_type: standalone

meta:
  mongodb_setup: standalone
  hostname: ${mongodb_setup.topology.0.private_ip}
  port: 27017
  hosts: ${mongodb_setup.meta.hostname}:27017

validate:
  standalone: ["${mongodb_setup.meta.hostname}:27017"]
