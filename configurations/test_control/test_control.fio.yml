# The disk under the first server's data. A change here explains a change in the database's figures.
task_name: fio

size: 1G
seconds: 30
# 1 bypasses the page cache. Some file systems, such as tmpfs, need 0.
direct: 1

run:
  - id: fio
    type: fio
    host: mongod.0
    cmd: mkdir -p data/fio && fio --output-format=json --output=fio.json fio.ini && rm -r data/fio
    config_filename: fio.ini
    output_files: [fio.json]
    skip_validate: true
    # The parser picks its figures by the names of these jobs.
    workload_config: |
      [global]
      directory=data/fio
      filename=scratch
      size=${test_control.size}
      runtime=${test_control.seconds}
      direct=${test_control.direct}
      time_based
      group_reporting
      stonewall

      [latency_test]
      rw=randrw
      bs=4k

      [iops_test]
      rw=randrw
      bs=4k
      numjobs=16

      [streaming_bandwidth_test]
      rw=rw
      bs=1m
