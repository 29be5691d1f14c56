# The benchmark of Redis or Valkey on `service_setup: redis`.
task_name: redis-benchmark

requests: 100000
clients: 50
keys: 10000

benchmark: >-
  "$(command -v redis-benchmark || command -v valkey-benchmark || echo redis-benchmark)"
  -h "$PERFLANE_SERVICE_REDIS_HOST" -p ${service_setup.port}
  -n ${test_control.requests} -c ${test_control.clients} -r ${test_control.keys}

run:
  - id: strings
    type: redis-benchmark
    cmd: ${test_control.benchmark} -t set,get
  - id: lists
    type: redis-benchmark
    cmd: ${test_control.benchmark} -t lpush,lpop
