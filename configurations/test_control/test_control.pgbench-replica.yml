# A few seconds of pgbench on `service_setup: postgresql-replica`: writes that wait for the replica,
# and reads from it.
task_name: pgbench-replica

scale: 4  # 100,000 accounts each
clients: 4
seconds: 5

primary: -h "$PERFLANE_SERVICE_POSTGRES_HOST" -p ${service_setup.port} -U bench
replica: -h "$PERFLANE_SERVICE_REPLICA_HOST" -p ${service_setup.replica_port} -U bench
load: --client ${test_control.clients} --jobs ${test_control.clients} --time ${test_control.seconds} --no-vacuum

# The servers are empty after their restart between tests.
pre_test:
  - on_workload_client:
      exec: pgbench ${test_control.primary} --initialize --quiet --scale ${test_control.scale} bench

run:
  - id: replicated_write
    type: pgbench
    cmd: pgbench ${test_control.primary} ${test_control.load} --builtin tpcb-like bench
  - id: replica_read
    type: pgbench
    cmd: pgbench ${test_control.replica} ${test_control.load} --builtin select-only bench
