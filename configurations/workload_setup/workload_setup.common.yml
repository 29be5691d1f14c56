# What to install for each type of test. `shell` and `load` need nothing.
ycsb:
  - on_workload_client:
      exec: |
        set -e
        [ ! -x ycsb/bin/ycsb.sh ] || exit 0
        command -v java > /dev/null || { echo 'YCSB needs java on the workload client'; exit 1; }
        mkdir -p ycsb
        set -o pipefail
        curl -fsSL --retry 5 '${workload_setup.ycsb_archive}' | tar -xz -C ycsb --strip-components 1
ycsb_archive: https://github.com/brianfrankcooper/YCSB/releases/download/0.17.0/ycsb-mongodb-binding-0.17.0.tar.gz

fio:
  - on_mongod:
      exec: command -v fio || { echo 'fio is not installed'; exit 1; }

iperf:
  - on_all_hosts:
      exec: command -v iperf3 || { echo 'iperf3 is not installed'; exit 1; }
