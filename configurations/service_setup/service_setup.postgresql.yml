# One PostgreSQL server with the database `bench`, which the role `bench` may use without a password.
# It is the one on PATH, or the one in --binary: an archive of one directory that holds bin/postgres.
port: 15432
# Further arguments of `postgres`, such as `-c shared_buffers=1GB`.
options: ""
# Debian keeps the server's programs off PATH.
path: PATH=$PWD/pgbuild/bin:$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)

services:
  - id: postgres
    user: nobody  # it refuses to run as root
    install: |
      [ -n "$PERFLANE_BINARY" ] || exit 0
      mkdir pgbuild && tar -xf "$PERFLANE_BINARY" -C pgbuild --strip-components 1 && ls pgbuild/bin/postgres
    init: |
      set -e
      ${service_setup.path}
      initdb --pgdata pgdata --username postgres --auth reject --encoding UTF8 --locale C --no-sync
      printf '%s\n' 'CREATE ROLE bench LOGIN' 'CREATE DATABASE bench OWNER bench' |
        postgres --single -D pgdata -c exit_on_error=on postgres
      echo 'host bench bench all trust' > pgdata/pg_hba.conf
    start: |
      ${service_setup.path}
      exec postgres -D pgdata -h "$PERFLANE_HOST_IP" -p ${service_setup.port} -k '' ${service_setup.options}
    ready: |
      ${service_setup.path}
      pg_isready -h "$PERFLANE_HOST_IP" -p ${service_setup.port} -U bench -d bench -t 0
    stop: kill -INT "$PERFLANE_SERVICE_PID"  # SIGTERM would wait for its clients
    version: ${service_setup.path}; postgres --version
    fatal: ['PANIC:', 'terminated by signal']
