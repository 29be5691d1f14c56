#!/usr/bin/env bash
# For DSI's test files: measures the network to the given server and leaves iperf.json here.
# A server that is another machine must accept ssh from this one.
set -euo pipefail

port=27016
serve="iperf3 --server --one-off --daemon --bind $1 --port $port"
case $1 in
  localhost | 127.*) bash -c "$serve" ;;
  *) ssh -o BatchMode=yes -o StrictHostKeyChecking=accept-new "$1" "$serve" ;;
esac

# The server may not be listening yet.
for _ in {1..20}; do
  iperf3 --client "$1" --port "$port" --time "${2:-60}" --json > iperf.json || true
  grep -q '"error"' iperf.json || exit 0
  sleep 0.5
done
cat iperf.json
exit 1
