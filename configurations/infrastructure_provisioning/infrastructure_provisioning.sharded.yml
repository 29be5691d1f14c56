# A workload client, two shards, a config server and a router, on EC2.
provider: ec2
numactl_prefix: ""  # these instance types have one NUMA node
tfvars:
  cluster_name: sharded
  workload_instance_count: 1
  workload_instance_type: c6i.4xlarge
  mongod_instance_count: 2
  mongod_instance_type: m6id.4xlarge  # with a local NVMe disk for the data
  configsvr_instance_count: 1
  configsvr_instance_type: m6i.xlarge
  mongos_instance_count: 1
  mongos_instance_type: c6i.4xlarge
