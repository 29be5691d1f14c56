# A workload client, two shards, a config server and a router, on this machine.
provider: local
numactl_prefix: ""
post_provisioning: []  # your own defaults may hold hooks that tune a machine
tfvars:
  cluster_name: local-sharded
  mongod_instance_count: 2
  configsvr_instance_count: 1
  mongos_instance_count: 1
