# shellcheck shell=bash
# What the scripts that start servers on this machine share: pinned tools, ports and child processes.

ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd -P)
TOOLS=$ROOT/.tools
# RabbitMQ's start-up scripts split their own path at spaces.
if [[ $TOOLS == *[[:space:]]* ]]; then
    TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/perflane/tools-$(cksum <<<"$ROOT" | cut -d' ' -f1)
fi
STARTED=()

say() { printf '%s\n' "$*" >&2; }

die() {
    say "error: $*"
    exit 3
}

have() { command -v "$1" >/dev/null; }

# Installs the packages of tools.txt unless they are there, and puts them first on PATH.
use_tools() {
    mkdir -p "$TOOLS"
    {
        if have flock; then flock 9; fi
        install_pins
    } 9>"$TOOLS/lock"
    export PATH=$TOOLS/env/bin:$PATH
}

conda_installer() { type -P micromamba || type -P mamba || type -P conda; }

install_pins() {
    local pins installer
    pins=$(sed -e 's/#.*//' -e 's/[[:space:]]//g' -e '/^$/d' "$ROOT/deploy/local/tools.txt" | sort)
    # An environment holds its own path, so one that was moved is stale too.
    local stamp=$TOOLS$'\n'$pins
    [[ $(cat "$TOOLS/env/.pins" 2>/dev/null) != "$stamp" ]] || return 0

    installer=$(conda_installer) ||
        die "RabbitMQ, Redis and MongoDB come from conda-forge, which needs micromamba, mamba or conda on PATH.
Install one of them (https://mamba.readthedocs.io) and run this again."
    [[ $TOOLS != *[[:space:]]* ]] ||
        die "RabbitMQ cannot run from '$TOOLS'. Set XDG_CACHE_HOME to a path without spaces."

    say "Installing the tools of deploy/local/tools.txt into $TOOLS (about 1 GB, once)"
    rm -rf "${TOOLS:?}/env"
    # shellcheck disable=SC2086 # One word for each pin.
    (set -f && "$installer" create --yes --quiet --prefix "$TOOLS/env" \
        --override-channels --channel conda-forge $pins) >&2 ||
        die "$installer could not install the packages of deploy/local/tools.txt"
    printf '%s\n' "$stamp" >"$TOOLS/env/.pins"
}

# Valkey's package also has programs with Redis's names, so it gets an environment of its own, which
# goes last on PATH.
use_valkey() {
    local pin=valkey-server=9.1.0 installer
    local dir=$TOOLS/${pin/=/-}
    export PATH=$PATH:$dir/bin
    if "$dir/bin/valkey-server" --version >/dev/null 2>&1; then return 0; fi
    rm -rf "$dir"
    if ! { installer=$(conda_installer) && "$installer" create --yes --quiet --prefix "$dir" \
        --override-channels --channel conda-forge "$pin"; } >"$dir.log" 2>&1; then
        say "Valkey could not be installed (see $dir.log), so its test cannot run"
    fi
}

# use_from_debian NAME "PROGRAM..." PACKAGE...: for programs that conda-forge lacks. Unless they are
# on PATH, this unpacks the packages and what they need into $TOOLS/NAME, which needs no privileges.
use_from_debian() {
    local dir=$TOOLS/debian-$1 programs
    read -ra programs <<<"$2"
    shift 2
    export PATH=$PATH:$dir/path
    if type -P "${programs[@]}" >/dev/null; then return 0; fi
    rm -rf "$dir"
    if ! { have apt-get && unpack_debian "$dir" "$@" && wrap_programs "$dir" "${programs[@]}"; } \
        >"$dir.log" 2>&1; then
        rm -rf "$dir"
        say "apt could not fetch $* (see $dir.log), so their tests cannot run"
    fi
}

unpack_debian() (
    local dir=$1 package
    shift
    mkdir -p "$dir"/apt/{lists,archives}/partial && cd "$dir" || exit
    local own=(-o "Dir::State::Lists=$dir/apt/lists" -o "Dir::Cache=$dir/apt" -o Debug::NoLocking=1)
    apt-get "${own[@]}" update &&
        apt-get "${own[@]}" install --download-only --reinstall --yes --no-install-recommends "$@" ||
        exit
    for package in apt/archives/*.deb; do dpkg-deb --extract "$package" . || exit; done
    rm -rf apt
)

# Writes a script for each program that tells it where its libraries and shared files lie.
wrap_programs() {
    local dir=$1 program real options libraries=("$1"/usr/lib/*-linux-*)
    shift
    mkdir "$dir/path"
    for program; do
        real=$(PATH=$dir/usr/bin:$dir/usr/sbin type -P "$program") || return
        # MariaDB accepts --no-defaults only as the first argument, so its place is given last.
        options=$([[ $program != mariadbd && $program != mariadb-install-db ]] || printf -- '--basedir=%q' "$dir/usr")
        printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q LUA_PATH=%q exec %q "$@" %s\n' \
            "${libraries[0]}" "$dir/usr/share/sysbench/?.lua" "$real" "$options" >"$dir/path/$program"
        chmod +x "$dir/path/$program"
    done
}

# use_from_pypi PROGRAM VERSION: gives it an environment of its own, of which only it goes on PATH.
use_from_pypi() {
    local dir=$TOOLS/$1-$2
    export PATH=$dir/path:$PATH
    [[ ! -x $dir/path/$1 ]] || return 0
    if ! { python3 -m venv --clear "$dir" && "$dir/bin/pip" install "$1==$2" &&
        mkdir "$dir/path" && ln -s "$dir/bin/$1" "$dir/path/"; } >"$dir.log" 2>&1; then
        say "pip could not install $1 (see $dir.log), so its test cannot run"
    fi
}

# Names axe-core's script, which the browser tests check pages with, in PERFLANE_TEST_AXE.
use_axe() {
    local version=4.14.1 npm=(npm)
    local dir=$TOOLS/axe-core-$version
    local script=$dir/node_modules/axe-core/axe.min.js
    if [[ ! -f $script ]] && ! {
        if ! have npm; then
            "$(conda_installer)" create --yes --quiet --prefix "$dir/node" --override-channels --channel conda-forge nodejs=22
            npm=(env "PATH=$dir/node/bin:$PATH" npm)
        fi
        "${npm[@]}" install --prefix "$dir" --ignore-scripts --no-audit --no-fund "axe-core@$version"
    } >"$dir.log" 2>&1; then
        say "npm could not install axe-core (see $dir.log), so the browser tests cannot run"
        return 0
    fi
    export PERFLANE_TEST_AXE=$script
}

listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# Prints an unused port from below the range that the kernel gives to outgoing connections.
free_port() {
    local port
    while port=$((10000 + RANDOM % 15000)) && listening "$port"; do :; done
    echo "$port"
}

# start LOG COMMAND...: runs COMMAND in a process group of its own, so that Ctrl-C reaches only this
# script and stop_all decides the order. Leaves the process id in $!.
start() {
    local log=$1
    shift
    set -m
    "$@" </dev/null >>"$log" 2>&1 &
    set +m
    STARTED+=("$!")
}

# await NAME PID LOG CHECK...: waits until CHECK succeeds, and shows the log if it never will.
await() {
    local name=$1 pid=$2 log=$3 deadline=$((SECONDS + 300))
    shift 3
    until "$@"; do
        if ! kill -0 "$pid" 2>/dev/null || ((SECONDS > deadline)); then
            tail -n 30 "$log" >&2
            die "$name did not start; the end of its log is above"
        fi
        sleep 0.1
    done
}

# Ends what `start` started, the latest first.
stop_all() {
    local index pid deadline
    for ((index = ${#STARTED[@]} - 1; index >= 0; index--)); do
        pid=${STARTED[index]} deadline=$((SECONDS + 30))
        kill -TERM "$pid" || continue
        while kill -0 "$pid" && ((SECONDS < deadline)); do sleep 0.05; done
        kill -KILL -- "-$pid" || true
        wait "$pid" || true
    done 2>/dev/null
    STARTED=()
}

# on_exit COMMAND: runs COMMAND however the script ends, undisturbed by further signals.
on_exit() {
    # shellcheck disable=SC2064 # The argument is expanded now on purpose.
    trap "trap '' HUP INT TERM; $1" EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM
}

redis_answers() { [[ $(redis-cli -p "$1" ping 2>/dev/null) == PONG ]]; }

# start_servers DIR: starts RabbitMQ and Redis with their data in DIR; sets AMQP_URL and REDIS_URL.
# shellcheck disable=SC2034 # The caller reads the two addresses.
start_servers() {
    local dir=$1 amqp_port redis_port rabbitmq
    mkdir -p "$dir"
    amqp_port=$(free_port)
    start "$dir/rabbitmq.log" "$ROOT/deploy/local/rabbitmq" "$dir/rabbitmq" "$amqp_port"
    rabbitmq=$!
    redis_port=$(free_port)
    start "$dir/redis.log" "$ROOT/deploy/local/redis" "$dir/redis" "$redis_port"
    await Redis "$!" "$dir/redis.log" redis_answers "$redis_port"
    await RabbitMQ "$rabbitmq" "$dir/rabbitmq.log" listening "$amqp_port"
    AMQP_URL=amqp://guest:guest@127.0.0.1:$amqp_port/%2f
    REDIS_URL=redis://127.0.0.1:$redis_port
}

# Starts a RabbitMQ and a Redis for cargo's tests or benchmarks, with data in $SERVERS until exit.
use_private_servers() {
    # Cargo runs each of them in its own package's directory, where a relative path would mislead.
    if [[ -n ${PERFLANE_CORPUS:-} && $PERFLANE_CORPUS != /* ]]; then
        export PERFLANE_CORPUS=$PWD/$PERFLANE_CORPUS
    fi
    SERVERS=$(mktemp -d "${TMPDIR:-/tmp}/perflane-servers.XXXXXX")
    on_exit remove_private_servers
    start_servers "$SERVERS"
    export PERFLANE_TEST_AMQP_URL=$AMQP_URL PERFLANE_TEST_REDIS_URL=$REDIS_URL
}

remove_private_servers() {
    stop_all
    rm -rf "$SERVERS"
}

# Runs cargo in the checkout. Bash acts on a signal at once only while it is in `wait`.
run_cargo() {
    cd "$ROOT" || exit
    set -m
    cargo "$@" </dev/null &
    set +m
    STARTED+=("$!")
    wait "$!"
}
