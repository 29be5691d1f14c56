# A workload client and one server, on this machine.
provider: local
numactl_prefix: ""
post_provisioning: []  # your own defaults may hold hooks that tune a machine
tfvars:
  cluster_name: local-single
  mongod_instance_count: 1
