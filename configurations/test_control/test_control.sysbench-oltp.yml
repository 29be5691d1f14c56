# A few seconds of sysbench's OLTP tests on `service_setup: mariadb`.
task_name: sysbench-oltp

tables: 2
rows: 20000  # in each table
threads: 4
seconds: 5

# With uniform keys, few transactions deadlock. Each one that does counts as failed.
sysbench: >-
  sysbench --db-driver=mysql --mysql-host="$PERFLANE_SERVICE_MARIADB_HOST" --mysql-port=${service_setup.port}
  --mysql-user=bench --mysql-db=bench --tables=${test_control.tables} --table-size=${test_control.rows}
  --threads=${test_control.threads} --time=${test_control.seconds} --rand-type=uniform

# The server is empty after its restart between tests.
pre_test:
  - on_workload_client:
      exec: ${test_control.sysbench} oltp_read_write prepare

run:
  - id: read_write
    type: sysbench
    cmd: ${test_control.sysbench} oltp_read_write run
  - id: point_select
    type: sysbench
    cmd: ${test_control.sysbench} oltp_point_select run
