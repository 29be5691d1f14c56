# shellcheck shell=bash
# The start of every script that changes a host.

set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# A host whose user is root may have no sudo.
as_root() {
    if type sudo >/dev/null 2>&1; then sudo -n "$@"; else "$@"; fi
}
