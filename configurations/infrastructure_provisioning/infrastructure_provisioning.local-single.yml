# A workload client and one server, on this machine.
provider: local
numactl_prefix: ""
tfvars:
  cluster_name: local-single
  mongod_instance_count: 1
