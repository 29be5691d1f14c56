# How fast an empty node copies a loaded replica set. For the `initial-sync` set-up.
task_name: initial-sync

records: 1000000

run:
  - id: load
    type: load
    cmd: >-
      perflane load load mongodb -s -threads 8 -p batchsize=100
      -p "mongodb.url=$PERFLANE_MONGODB_URL" -p mongodb.database=ycsb -p recordcount=${test_control.records}
    skip_validate: true

  # The answer to add_member comes when the node has become a secondary.
  - id: initial_sync
    type: shell
    cmd: |
      set -e
      exec 3<> "/dev/tcp/${test_control.dsisocket.bind_addr}/${test_control.dsisocket.port}"
      start=$(date +%s%N)
      echo '{"add_member": {"node": "newcomer"}}' >&3
      read -r reply <&3
      echo "$reply"
      [[ $reply == *'"OK"'* ]]
      elapsed_ms=$(( ($(date +%s%N) - start) / 1000000 ))
      echo ">>> documents_synced : $(( ${test_control.records} * 1000 / elapsed_ms )) 1"

dsisocket:
  enabled: true

between_tests: []
