#!/usr/bin/env bash
# For DSI's test files: runs fio.ini on the given server and leaves fio.json here.
# A server that is another machine must accept ssh from this one.
set -euo pipefail

job='mkdir -p data/fio && fio --output-format=json - && rm -r data/fio'
case $1 in
  localhost | 127.*) bash -c "$job" ;;
  *) ssh -o BatchMode=yes -o StrictHostKeyChecking=accept-new "$1" "$job" ;;
esac < fio.ini > fio.json
