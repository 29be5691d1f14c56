# shellcheck shell=bash
# Takes this home directory for the cluster $1, whose owner is described by $2, and keeps it while
# a line arrives at least every $3 seconds. Answers in one line: "held" and the cluster that was
# here before, or "busy" and its owner.

mkdir -p ~/.perflane && cd ~/.perflane && exec 9>>lock && type flock >/dev/null || exit
if ! flock -n 9; then
    echo "busy $(cat owner 2>/dev/null)"
    exit
fi
echo "$2" >owner
echo "held $(cat cluster 2>/dev/null)"
# The old record stays until the first line says that its processes are gone.
read -r -t 300 _ && echo "$1" >cluster && echo recorded || exit
while read -r -t "$3" _; do :; done
