# Starts a replica set of three members on this machine and benchmarks it. Needs mongod on PATH.
project: mongodb
tasks:
  - name: replica-load
    infrastructure_provisioning: local-replica
    mongodb_setup: replica
    test_control: load.short
