# A few seconds of the built-in workload: enough to see that a cluster works, and how fast.
task_name: load.short

records: 2000
threads: 4
seconds: 3

run:
  - id: load
    type: load
    cmd: perflane load load mongodb -s -P workload.properties -threads ${test_control.threads}
    config_filename: workload.properties
    workload_config: |
      ${test_control.properties}
      batchsize=50
    skip_validate: true

  - id: read50_update50
    type: load
    cmd: perflane load run mongodb -s -P workload.properties -threads ${test_control.threads}
    config_filename: workload.properties
    workload_config: |
      ${test_control.properties}
      readproportion=0.5
      updateproportion=0.5
      maxexecutiontime=${test_control.seconds}

properties: |-
  mongodb.url=${mongodb_setup.meta.mongodb_url}
  mongodb.database=ycsb
  recordcount=${test_control.records}
  operationcount=2000000000
  requestdistribution=zipfian

# The later tests work on what the first one loaded.
between_tests: []

# On a sharded cluster, spread the collection before it is filled.
pre_task: ${test_control.if_sharded.${mongodb_setup.meta.is_sharded}}
if_sharded:
  "False": []
  "True":
    - mongodb_command:
        command: {enableSharding: ycsb}
    - mongodb_command:
        command: '{"shardCollection": "ycsb.usertable", "key": {"_id": "hashed"}}'
