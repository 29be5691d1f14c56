# A few seconds of pgbench's built-in scripts on `service_setup: postgresql`.
task_name: pgbench

scale: 4  # 100,000 accounts each
clients: 4
seconds: 5

primary: -h "$PERFLANE_SERVICE_POSTGRES_HOST" -p ${service_setup.port} -U bench
load: --client ${test_control.clients} --jobs ${test_control.clients} --time ${test_control.seconds} --no-vacuum

# The server is empty after its restart between tests.
pre_test:
  - on_workload_client:
      exec: pgbench ${test_control.primary} --initialize --quiet --scale ${test_control.scale} bench

run:
  - id: read_write
    type: pgbench
    cmd: pgbench ${test_control.primary} ${test_control.load} --builtin tpcb-like bench
  - id: read_only
    type: pgbench
    cmd: pgbench ${test_control.primary} ${test_control.load} --builtin select-only bench
