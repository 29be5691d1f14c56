# shellcheck shell=bash disable=SC2154
# Functions for one service on one host. The caller sets:
#   dir    the service's own directory, in which its commands run
#   state  the directory for its output and for what identifies its processes
#   user   the account that runs its commands in place of root, or nothing

as_user=()

# Some servers refuse to run as root. The account keeps root's access to files, because the
# service's directory and its programs often lie below a directory that only root may enter.
choose_user() {
    [[ -n $user ]] && ((EUID == 0)) || return 0
    local uid gid
    uid=$(id -u "$user") && gid=$(id -g "$user") || return
    as_user=(setpriv --reuid "$uid" --regid "$gid" --init-groups --securebits +no_setuid_fixup
        --inh-caps +dac_override --ambient-caps +dac_override env "USER=$user" "LOGNAME=$user")
}

# Process ids are reused, so a process counts as the service's only while it carries the mark of
# the command that started the service.
mark() { grep -xsE '[0-9]{18}' "$state/mark"; }

main_process() {
    local mark id
    mark=$(mark) && id=$(cat "$state/pid" 2>/dev/null) || return
    grep -qsE "^Max file locks +$mark " "/proc/$id/limits" || return
    [[ $(grep -csE '^(State:.Z|Threads:.1$)' "/proc/$id/status") != 2 ]] && echo "$id"
}

# Whether a process of the service has been stopped by a signal for a whole second. Some profilers
# stop a process for a moment.
is_frozen() {
    local files
    mapfile -t files < <(grep -lsE "^Max file locks +$(mark) " /proc/[0-9]*/limits)
    files=("${files[@]/%limits/status}")
    for _ in {1..10}; do
        mapfile -t files < <(grep -lsE '^State:.T' /dev/null "${files[@]}")
        ((${#files[@]})) || return 1
        sleep 0.1
    done
}

# Prints "running", "frozen", or "exited" with the status if that is known.
condition() {
    if main_process >/dev/null; then
        if is_frozen; then echo frozen; else echo running; fi
        return
    fi
    # The status is written just after the process ends.
    for _ in {1..10}; do [[ -s $state/status ]] || sleep 0.02; done
    echo "exited $(cat "$state/status" 2>/dev/null)"
}

enter() {
    mkdir -p "$dir" && cd "$dir" || exit
    local id
    if id=$(main_process); then export PERFLANE_SERVICE_PID=$id; fi
}

# Runs $PERFLANE_SCRIPT as the service's user.
run_script() {
    local script=$PERFLANE_SCRIPT
    unset PERFLANE_SCRIPT
    enter
    choose_user || exit
    exec "${as_user[@]}" bash -c "$script"
}

remove() { rm -rf -- "$@" 2>/dev/null || { chmod -R u+rwX -- "$@" 2>/dev/null; rm -rf -- "$@"; }; }

# Makes the directories anew.
make_directories() {
    remove "$dir" "$state" && mkdir -p "$dir" "$state" || return
    choose_user || return
    ((${#as_user[@]} == 0)) || chown "$user" "$dir"
}

# Lists what the directory holds before `init`, which is what a reset keeps.
note_installed() { cd "$dir" && find . -mindepth 1 -print0 | LC_ALL=C sort -z >"$state/installed"; }

remove_added() {
    local path
    cd "$dir" || return
    find . -mindepth 1 -print0 | LC_ALL=C sort -z | LC_ALL=C comm -z -23 - "$state/installed" >"$state/added" ||
        return
    xargs -0r rm -rf -- <"$state/added" 2>/dev/null && return
    while IFS= read -r -d '' path; do remove "$path" || return; done <"$state/added"
}

# Starts $PERFLANE_SCRIPT in the background, under a shell that records how it ends.
launch() {
    rm -f "$state"/{pid,status}
    ulimit -S -x >"$state/mark"
    mark >/dev/null || { echo 'the hard limit on file locks (ulimit -Hx) must be unlimited'; return 1; }
    cd "$dir" && choose_user || return
    ulimit -S -n "$(ulimit -H -n)" 2>/dev/null
    ulimit -S -c "$(ulimit -H -c)" 2>/dev/null
    # shellcheck disable=SC2016 # The inner shells expand these.
    local server='echo $$ >"$0/pid"; script=$PERFLANE_SCRIPT; unset PERFLANE_SCRIPT; exec "$@" bash -c "$script"' \
        parent='state=$1 server=$2; shift 2; bash -c "$server" "$state" "$@" >>"$state/output" 2>&1; echo $? >"$state/status"'
    # Without job control, a background process would ignore SIGINT and SIGQUIT.
    set -m
    bash -c "$parent" perflane-service "$state" "$server" "${as_user[@]}" </dev/null >/dev/null 2>&1 &
    set +m
    until [[ -s $state/pid ]] || ! kill -0 $! 2>/dev/null; do sleep 0.01; done
}

# await_exit SIGNAL SECONDS: sends the signal, and waits that long for the main process to end.
await_exit() {
    local id
    id=$(main_process) || return 0
    kill "-$1" "$id" 2>/dev/null
    while main_process >/dev/null && ((SECONDS <= $2)); do sleep 0.05; done
}

# Prints the inode, size and path of its output and of each file that the globs name.
list_logs() {
    local pattern file IFS=
    cd "$dir" 2>/dev/null || return 0
    shopt -s globstar nullglob
    for pattern in "$state/output" "$@"; do
        [[ $pattern != \~/* ]] || pattern=$HOME/${pattern:2}
        if [[ -f $pattern ]]; then set -- "$pattern"; else
            # shellcheck disable=SC2086 # It is a glob.
            set -- $pattern
        fi
        for file; do [[ ! -f $file ]] || stat -L --printf '%i %s %n\0' -- "$file"; done
    done
}

checksum() { head -c "$2" -- "$1" | cksum; }

# mark_read INODE PATH SIZE: notes how much of a log has been read. A rotated log keeps its inode.
mark_read() { mkdir -p "$state/read" && echo "$3 $(checksum "$2" "$3")" >"$state/read/$1"; }

# bytes_read INODE PATH: prints that size, or 0 if those bytes have changed. A log that was emptied
# may have grown past its earlier size since.
bytes_read() {
    local bytes sum
    read -r bytes sum 2>/dev/null <"$state/read/$1" && [[ $(checksum "$2" "$bytes") == "$sum" ]] || bytes=0
    echo "$bytes"
}

forget_read() { rm -rf -- "$state/read"; }

# Prints the core files that were written since the set-up, here and in the directories named.
list_cores() {
    find "$dir" "$@" -type f -newer "$state/installed" \
        \( -name core -o -name 'core.[0-9]*' -o -name 'core.*.[0-9]*' \) -printf '%T@ %p\0' 2>/dev/null
    true
}
