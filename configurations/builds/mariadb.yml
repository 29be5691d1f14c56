# Starts MariaDB and benchmarks it. Needs its server, its client and sysbench.
# It runs on this machine, or with --hosts on your own.
project: mariadb
tasks:
  - name: sysbench-oltp
    infrastructure_provisioning: one-server
    service_setup: mariadb
    test_control: sysbench-oltp
