#!/usr/bin/env bash
# Evaluated before a `tests_cmd`: appends the statuses of each of its pipes to the file $2.
# `pipefail` would change what the command lists, as in `a | head -3 && b`, and would miss every
# pipe but the last.
perflane_pipes=$2
perflane_shell=
set -T --

# The last argument keeps `$_` as the command left it.
perflane_note() {
    local IFS=' '
    if (($# > 2)); then
        echo "${*:1:$#-1}" >>"$perflane_pipes"
    fi
    # A subshell does not inherit the trap that sees its last pipe.
    if [[ $perflane_shell != "$BASH_SUBSHELL" ]]; then
        perflane_shell=$BASH_SUBSHELL
        trap 'perflane_note "${PIPESTATUS[@]}" "$_"' EXIT
    fi
}
trap 'perflane_note "${PIPESTATUS[@]}" "$_"' DEBUG RETURN
