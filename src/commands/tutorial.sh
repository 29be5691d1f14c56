#!/bin/sh
# Makes the repository of perflane's tutorial in ./dupes: perflane example tutorial | sh
set -eu

mkdir dupes
cd dupes

# The user's settings, such as signing and hooks, must not apply to these commits.
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_AUTHOR_NAME=tutorial GIT_AUTHOR_EMAIL=tutorial@example.com
export GIT_COMMITTER_NAME=tutorial GIT_COMMITTER_EMAIL=tutorial@example.com
git init --quiet
git symbolic-ref HEAD refs/heads/main

chunk_size=1M
nights=0

# Writes the program, with what the commits so far have put into its variable parts.
write_program() {
    echo "chunk_size=$chunk_size" > dupes.conf
    cat > dupes <<END
#!/bin/sh
# Tells how much of a file a backup would have to store, if it kept equal chunks once.
${checks-}. "\$(dirname "\$0")/dupes.conf"

split --bytes="\$chunk_size" --suffix-length=6 --filter=sha256sum "\$1" |
    sort | uniq --count | {
    chunks=0 distinct=0
    while read -r count _; do
        chunks=\$((chunks + count)) distinct=\$((distinct + 1))
    done
    echo "${report-\$chunks \$distinct}"
}
END
    chmod +x dupes
}

# Fixed dates give every reader the hashes that the tutorial shows.
commit() {
    write_program
    git add .
    date="$((1735732800 + nights * 86400)) +0000"
    GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date git commit --quiet --message "$1"
}

# check LINE SUBJECT: commits one more line at the start of the program.
check() {
    checks="${checks-}$1
"
    commit "$2"
}

# document LINE SUBJECT: commits one more line of the README.
document() {
    echo "$1" >> README
    commit "$2"
}

night() {
    nights=$((nights + 1))
    git tag "$(printf 'night-%02d' "$nights")"
}

cat > bench.yml <<'END'
project: dupes
branch: main
files: [dupes, dupes.conf]
metrics:
  user_time: {threshold: 100%}
tasks:
  - name: scan
    cmd: |
      head -c 24M /dev/urandom > data
      TIMEFORMAT='>>> user_time : %U s'
      time ./dupes data
END

# shellcheck disable=SC2016 # These are lines of the program, which expands them.
{
    commit 'Count the distinct chunks of a file'
    night
    document 'dupes FILE counts the distinct chunks of FILE.' 'Add a README'
    night
    check 'set -e' 'Stop at the first error'
    night
    check '[ $# = 1 ] || { echo "usage: dupes FILE" >&2; exit 2; }' 'Print the usage'
    night
    report='$chunks chunks, $distinct distinct'
    commit 'Label the numbers'
    night
    document 'It needs GNU coreutils.' 'Say what it needs'
    night
    check '[ -r "$1" ] || { echo "cannot read $1" >&2; exit 1; }' 'Refuse a missing file'
    night
    document 'It never changes the file.' 'Promise to leave the file alone'
    night

    check '[ ! -d "$1" ] || { echo "$1 is a directory" >&2; exit 1; }' 'Refuse a directory'
    check 'export LC_ALL=C' 'Sort in the same way everywhere'
    document 'The settings are in dupes.conf.' 'Mention the settings'
    check '[ -s "$1" ] || { echo "$1 is empty"; exit; }' 'Handle an empty file'
    chunk_size=32K
    commit 'Find shorter duplicates too'
    report='$chunks chunks, $distinct distinct, $((chunks - distinct)) repeated'
    commit 'Count the repeated chunks'
    check 'set -u' 'Stop at an unset variable'
    document 'Chunks are compared by their SHA-256.' 'Name the hash'
    night

    document 'Example: dupes disk.img' 'Add an example'
    night
    report='$distinct of $chunks chunks are distinct'
    commit 'Shorten the report'
    night
    document 'Wrong usage exits with 2.' 'Document the exit status'
    night
    report='$distinct of $chunks chunks are distinct ($((100 * distinct / chunks))%)'
    commit 'Report a percentage'
    night
    document 'Chunks start at multiples of their size.' 'Explain where chunks start'
    night
    report='$1: $distinct of $chunks chunks are distinct ($((100 * distinct / chunks))%)'
    commit 'Name the file in the report'
    night
    document 'The benchmark is in bench.yml.' 'Point to the benchmark'
    night
}

echo "made dupes/, with $(git rev-list --count HEAD) commits and $nights tags"
