# Starts PostgreSQL and benchmarks it. Needs its server and pgbench.
# It runs on this machine, or with --hosts on your own.
project: postgresql
tasks:
  - name: pgbench
    infrastructure_provisioning: one-server
    service_setup: postgresql
    test_control: pgbench
