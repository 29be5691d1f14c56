# One MariaDB server with the database `bench`, which the user `bench` may use without a password.
# It is the one on PATH, or the one in --binary: an archive of one directory that holds bin/mariadbd.
port: 13306
# Further arguments of `mariadbd`, such as `--innodb-buffer-pool-size=1G`.
options: ""
path: PATH=$PWD/mariadb-build/bin:$PWD/mariadb-build/scripts:$PATH:/usr/sbin

services:
  - id: mariadb
    user: nobody  # it refuses to run as root
    install: |
      [ -n "$PERFLANE_BINARY" ] || exit 0
      mkdir mariadb-build && tar -xf "$PERFLANE_BINARY" -C mariadb-build --strip-components 1 &&
        ls mariadb-build/bin/mariadbd
    init: |
      set -e
      ${service_setup.path}
      mariadb-install-db --no-defaults --datadir=./mariadb-data --skip-test-db --skip-name-resolve
      printf '%s;\n' 'CREATE DATABASE IF NOT EXISTS bench' 'CREATE USER IF NOT EXISTS bench' \
        'GRANT ALL ON bench.* TO bench' > mariadb.sql
    # The socket's path is relative to the data, since a whole path may be too long for one.
    start: |
      ${service_setup.path}
      exec mariadbd --no-defaults --datadir="$PWD/mariadb-data" --init-file="$PWD/mariadb.sql" --socket=mariadb.sock \
        --bind-address="$PERFLANE_HOST_IP" --port=${service_setup.port} --skip-name-resolve ${service_setup.options}
    ready: |
      ${service_setup.path}
      mariadb --no-defaults --host="$PERFLANE_HOST_IP" --port=${service_setup.port} --user=bench bench -e 'SELECT 1'
    version: ${service_setup.path}; mariadbd --version
    fatal: ['got signal \d+', '\[FATAL\]']
