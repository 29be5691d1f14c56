# Starts Redis or Valkey and benchmarks it. Needs its server and its benchmark on PATH.
# It runs on this machine, or with --hosts on your own.
project: redis
tasks:
  - name: redis-benchmark
    infrastructure_provisioning: one-server
    service_setup: redis
    test_control: redis-benchmark
