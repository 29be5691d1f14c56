# A workload client and three servers, on EC2.
provider: ec2
numactl_prefix: ""  # these instance types have one NUMA node
tfvars:
  cluster_name: replica
  workload_instance_count: 1
  workload_instance_type: c6i.4xlarge
  mongod_instance_count: 3
  mongod_instance_type: m6id.4xlarge  # with a local NVMe disk for the data
