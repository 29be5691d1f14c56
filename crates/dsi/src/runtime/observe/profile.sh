# shellcheck shell=bash
# Runs a profiler beside one test on one machine. It keeps its files in its own directory, where
# the file `profiler` holds the build's command, if that takes the place of perf.
dir=${0%/*}

# start FAMILIES [SHELL]: attaches to the task's processes, and to the shell of the test's command
# if that is given. Prints "none" if there is no process.
start() {
    local id ids own
    own=$(ulimit -S -x)
    # perf refuses to start if one of the processes has just ended.
    for _ in 1 2 3; do
        ids=("${@:2}") PERFLANE_PID=${2:-}
        while read -r id; do
            grep -qsE "^Max file locks +$own " "/proc/$id/limits" && continue
            grep -qsE '^State:.[^Z]' "/proc/$id/status" || continue
            ids+=("$id")
            [[ -n $PERFLANE_PID ]] || grep -qsxE '(ba)?sh' "/proc/$id/comm" || PERFLANE_PID=$id
        done < <(grep -lsE "^Max file locks +($1)[0-9]{6} " /proc/[0-9]*/limits | cut -d/ -f3 | sort -n)
        ((${#ids[@]})) || { echo none; return; }
        rm -f "$dir"/{pid,ready,status}
        PERFLANE_PID=${PERFLANE_PID:-${ids[0]}} PERFLANE_PIDS=$(IFS=,; echo "${ids[*]}") \
            PERFLANE_PROFILE=$dir/profile.folded \
            setsid --fork bash "$0" record </dev/null >"$dir/output" 2>&1 || return
        for _ in {1..1000}; do
            [[ -e $dir/ready || -e $dir/status ]] && break
            sleep 0.01
        done
        [[ -e $dir/ready ]] && break
    done
    # The build's profiler cannot tell when it has attached.
    [[ ! -e $dir/profiler ]] || sleep 0.3
}

record() {
    echo $$ >"$dir/pid"
    trap : INT
    if [[ -e $dir/profiler ]]; then
        : >"$dir/ready"
        bash "$dir/profiler"
    else
        # perf runs its command once it is sampling. The clock works where hardware counters do not.
        # shellcheck disable=SC2016 # The inner shell expands it.
        perf record --event cpu-clock --freq 1999 -g --pid "${PERFLANE_PIDS:?}" --max-size 256M \
            --no-buildid --no-buildid-cache --no-bpf-event --output "$dir/perf.data" \
            -- bash -c ': >"$0"; exec sleep infinity' "$dir/ready"
    fi
    echo $? >"$dir/status"
}

# Its id may have been reused if it was killed along with the test's command.
is_recording() { [[ ! -e $dir/status ]] && grep -qsaF "$0" "/proc/$1/cmdline"; }

# Ends the profiler, and leaves profile.folded or perf.txt. Otherwise it prints why not, and fails.
stop() {
    local id
    id=$(cat "$dir/pid" 2>/dev/null) || { cat "$dir/output" 2>/dev/null; echo 'the profiler was not started'; return 1; }
    is_recording "$id" && kill -INT -- "-$id"
    while is_recording "$id" && ((SECONDS < 60)); do sleep 0.02; done
    is_recording "$id" && kill -KILL -- "-$id"
    if [[ -e $dir/profiler ]]; then
        [[ -s $dir/profile.folded ]] && return
        echo "\`profiler\` wrote nothing to \$PERFLANE_PROFILE (status $(cat "$dir/status" 2>/dev/null || echo unknown))"
    elif [[ -e $dir/ready ]]; then
        perf script --input "$dir/perf.data" --fields comm,tid,time,event,ip,sym,dso --no-inline \
            >"$dir/perf.txt" 2>"$dir/output" && return
    elif ! command -v perf >/dev/null; then
        echo "perf is not installed; install it, or give the task a \`profiler\`"
        return 1
    else
        echo "perf cannot run here (kernel.perf_event_paranoid is $(cat /proc/sys/kernel/perf_event_paranoid 2>&1))"
    fi
    grep . "$dir/output" | head -n 4 | cut -c 1-300
    return 1
}

"$@"
