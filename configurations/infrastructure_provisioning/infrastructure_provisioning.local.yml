# One host on this machine, for tests that need no database.
provider: local
numactl_prefix: ""
post_provisioning: []  # your own defaults may hold hooks that tune a machine
tfvars:
  cluster_name: local
  mongod_instance_count: 0
