# One Redis or Valkey server that saves nothing and asks for no password.
# It is the one on PATH, or the program given with --binary.
port: 16379
# Further arguments of the server, such as `--io-threads 4`.
options: ""

services:
  - id: redis
    user: nobody
    install: |
      program=$PERFLANE_BINARY
      [ -n "$program" ] || program=$(command -v redis-server || command -v valkey-server) ||
        { echo 'neither redis-server nor valkey-server is on PATH'; exit 127; }
      ln -sf "$program" redis-server
    start: >-
      exec ./redis-server --bind "$PERFLANE_HOST_IP" --port ${service_setup.port}
      --protected-mode no --save '' ${service_setup.options}
    ready: |
      exec 3<> "/dev/tcp/$PERFLANE_HOST_IP/${service_setup.port}" || exit
      printf 'PING\r\n' >&3 && read -r reply <&3 && [[ $reply == +PONG* ]]
    version: ./redis-server --version
    fatal: BUG REPORT START
