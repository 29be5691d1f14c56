# The network from the workload client to the first server.
task_name: iperf

seconds: 30
server: ${infrastructure_provisioning.out.mongod.0.private_ip}
# One of the ports that a cluster's hosts may use among themselves.
port: 27016

run:
  - id: iperf
    type: iperf
    pre_test:
      - on_mongod:
          exec: |
            [ "$PERFLANE_HOST" = mongod.0 ] || exit 0
            rm -f iperf-server.log
            iperf3 --server --one-off --bind ${test_control.server} --port ${test_control.port} \
              --forceflush > iperf-server.log 2>&1 &
            until grep -qs listening iperf-server.log; do
              kill -0 $! || { cat iperf-server.log; exit 1; }
              sleep 0.05
            done
    cmd: iperf3 --client ${test_control.server} --port ${test_control.port} --time ${test_control.seconds} --json > iperf.json
    output_files: [iperf.json]
    skip_validate: true
