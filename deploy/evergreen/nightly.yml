# Seven variants by fourteen tasks on EC2, where an Evergreen project would list every pair:
#   perflane submit nightly.yml --revision REV --kind mainline --binary dist/widgetdb.tgz
project: widgetdb

variants:
  standalone: {infrastructure_provisioning: single, mongodb_setup: standalone}
  standalone-zstd:
    infrastructure_provisioning: single
    mongodb_setup: standalone
    overrides: &zstd
      mongodb_setup: {mongod_config_file: {storage: {wiredTiger: {collectionConfig: {blockCompressor: zstd}}}}}
  replica: {infrastructure_provisioning: replica, mongodb_setup: replica}
  replica-zstd: {infrastructure_provisioning: replica, mongodb_setup: replica, overrides: *zstd}
  replica-tls: {infrastructure_provisioning: replica, mongodb_setup: replica-tls}
  sharded: {infrastructure_provisioning: sharded, mongodb_setup: sharded}
  sharded-zstd: {infrastructure_provisioning: sharded, mongodb_setup: sharded, overrides: *zstd}

tasks:
  - {name: smoke, test_control: load.short}
  - {name: ycsb, test_control: ycsb}
  - {name: disk, test_control: fio}
  - {name: network, test_control: iperf}
  - {name: threads-1, test_control: load, overrides: {test_control: {threads: 1}}}
  - {name: threads-8, test_control: load, overrides: {test_control: {threads: 8}}}
  - {name: threads-32, test_control: load, overrides: {test_control: {threads: 32}}}
  - {name: threads-128, test_control: load, overrides: {test_control: {threads: 128}}}
  - {name: threads-512, test_control: load, overrides: {test_control: {threads: 512}}}
  - {name: records-10k, test_control: load, overrides: {test_control: {records: 10000}}}
  - {name: records-100k, test_control: load, overrides: {test_control: {records: 100000}}}
  - {name: records-10m, test_control: load, overrides: {test_control: {records: 10000000}}}
  - {name: records-50m, test_control: load, overrides: {test_control: {records: 50000000}}}
  - {name: soak, test_control: load, overrides: {test_control: {seconds: 3600}}}
