# A first build that needs nothing installed: perflane run quickstart
project: quickstart

tasks:
  # A DSI task: hosts, then tests in order, then analysis. This one has no database. A test of
  # type `shell` reports a metric by printing `>>> name : value threads`.
  - name: machine
    infrastructure_provisioning: local
    mongodb_setup: null
    test_control:
      run:
        - id: disk
          type: shell
          cmd: |
            set -e
            start=$(date +%s%N)
            dd if=/dev/zero of=probe bs=1M count=64 conv=fsync status=none
            echo ">>> synced_write_mib_per_s : $((64 * 1000000000 / ($(date +%s%N) - start))) 1"
        - id: hash
          type: shell
          cmd: |
            set -e
            start=$(date +%s%N)
            head -c 64M /dev/zero | sha256sum
            echo ">>> sha256_mib_per_s : $((64 * 1000000000 / ($(date +%s%N) - start))) 1"

  # A plain task: independent tests, which are spread over the workers by their past durations.
  - name: gzip
    setup: seq 1000000 > numbers
    cmd: |
      set -e
      start=$(date +%s%N)
      gzip "--$PERFLANE_TEST" < numbers > packed
      echo ">>> kib_per_s : $(($(wc -c < numbers) * 1000000000 / 1024 / ($(date +%s%N) - start))) 1"
      gzip -d < packed | cmp - numbers
    tests: [fast, best]
