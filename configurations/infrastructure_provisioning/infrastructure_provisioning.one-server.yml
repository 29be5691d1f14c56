# A workload client and one server: from the worker's hosts file if it has one, else on this machine.
provider: local
local: {prefer_hosts_file: true}
numactl_prefix: ""
post_provisioning: []  # your own defaults may hold hooks that tune a machine
tfvars:
  cluster_name: one-server
  server_instance_count: 1
