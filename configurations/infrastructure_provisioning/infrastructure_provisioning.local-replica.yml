# A workload client and three servers, on this machine.
provider: local
numactl_prefix: ""
tfvars:
  cluster_name: local-replica
  mongod_instance_count: 3
