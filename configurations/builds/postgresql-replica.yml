# Starts a PostgreSQL primary with a replica and benchmarks both. Needs its server and pgbench.
# It runs on this machine, or with --hosts on your own.
project: postgresql
tasks:
  - name: pgbench-replica
    infrastructure_provisioning: two-servers
    service_setup: postgresql-replica
    test_control: pgbench-replica
