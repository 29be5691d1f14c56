# One host on this machine, for tests that need no database.
provider: local
numactl_prefix: ""
tfvars:
  cluster_name: local
  mongod_instance_count: 0
