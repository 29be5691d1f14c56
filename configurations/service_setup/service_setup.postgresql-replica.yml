# A PostgreSQL primary and a replica, which applies each commit before the primary confirms it.
# The database, the role and --binary are as in service_setup.postgresql.yml.
port: 15432
replica_port: 15433
# Further arguments of `postgres`, such as `-c shared_buffers=1GB`.
options: ""
# Debian keeps the server's programs off PATH.
path: PATH=$PWD/pgbuild/bin:$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)

both: &both
  user: nobody  # it refuses to run as root
  install: |
    [ -n "$PERFLANE_BINARY" ] || exit 0
    mkdir pgbuild && tar -xf "$PERFLANE_BINARY" -C pgbuild --strip-components 1 && ls pgbuild/bin/postgres
  stop: kill -INT "$PERFLANE_SERVICE_PID"  # SIGTERM would wait for its clients
  version: ${service_setup.path}; postgres --version
  fatal: ['PANIC:', 'terminated by signal']

services:
  - <<: *both
    id: postgres
    hosts: server.0
    init: |
      set -e
      ${service_setup.path}
      initdb --pgdata pgdata --username postgres --auth reject --encoding UTF8 --locale C --no-sync
      printf '%s\n' 'CREATE ROLE bench LOGIN REPLICATION' 'CREATE DATABASE bench OWNER bench' |
        postgres --single -D pgdata -c exit_on_error=on postgres
      echo 'host bench,replication bench all trust' > pgdata/pg_hba.conf
    start: |
      ${service_setup.path}
      exec postgres -D pgdata -h "$PERFLANE_HOST_IP" -p ${service_setup.port} -k '' \
        -c synchronous_standby_names='*' -c synchronous_commit=remote_apply ${service_setup.options}
    ready: |
      ${service_setup.path}
      pg_isready -h "$PERFLANE_HOST_IP" -p ${service_setup.port} -U bench -d bench -t 0

  - <<: *both
    id: replica
    hosts: server.1
    init: |
      ${service_setup.path}
      pg_basebackup -h "$PERFLANE_SERVICE_POSTGRES_HOST" -p ${service_setup.port} -U bench \
        --pgdata pgdata --write-recovery-conf --checkpoint fast --no-sync
    start: |
      ${service_setup.path}
      exec postgres -D pgdata -h "$PERFLANE_HOST_IP" -p ${service_setup.replica_port} -k '' ${service_setup.options}
    ready: |
      ${service_setup.path}
      pg_isready -h "$PERFLANE_HOST_IP" -p ${service_setup.replica_port} -U bench -d bench -t 0
