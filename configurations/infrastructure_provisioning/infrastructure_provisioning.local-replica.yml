# A workload client and three servers, on this machine.
provider: local
numactl_prefix: ""
post_provisioning: []  # your own defaults may hold hooks that tune a machine
tfvars:
  cluster_name: local-replica
  mongod_instance_count: 3
