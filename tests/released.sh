# shellcheck shell=bash
# The binary of the oldest release, which the tests of tests/e2e/mixed run beside the current one.

RELEASE=8483363a6716f658f94c762d3ecc4d9e5d9ca30b

# use_released_binary [FLAGS FOR cargo build]: names it in PERFLANE_TEST_RELEASED_BINARY, unless that
# is set. It is built from the git history once, and kept in $TOOLS.
use_released_binary() {
    local binary=$TOOLS/perflane-${RELEASE:0:7}
    [[ -z ${PERFLANE_TEST_RELEASED_BINARY:-} ]] || return 0
    if [[ ! -x $binary ]]; then
        if ! git -C "$ROOT" cat-file -e "$RELEASE^{commit}" 2>/dev/null; then
            say "The git history lacks release ${RELEASE:0:7}, so the tests of a mixed fleet will be skipped"
            return 0
        fi
        say "Building release ${RELEASE:0:7} into $binary (a few minutes, once)"
        build_release "$binary" "$@"
    fi
    export PERFLANE_TEST_RELEASED_BINARY=$binary
}

# Both versions' crates have the same names, so the release is built in a target directory of its
# own, which starts with a copy of the compiled dependencies.
build_release() {
    local binary=$1 source=$1.build target=${CARGO_TARGET_DIR:-target}
    # With --examples, dependencies get the same features as under `cargo test`.
    local build=(build --workspace --locked --bins --examples "${@:2}")
    run_cargo "${build[@]}"
    rm -rf "$source"
    mkdir -p "$source/target/debug"
    git -C "$ROOT" archive "$RELEASE" | tar -x -C "$source"
    (cd "$target/debug" && tar -c --format=posix --exclude='*perflane*' .fingerprint build deps/lib* deps/*.d) |
        tar -x -C "$source/target/debug"
    CARGO_INCREMENTAL=0 run_cargo "${build[@]}" --manifest-path "$source/Cargo.toml" --target-dir "$source/target"
    mv "$source/target/debug/perflane" "$binary"
    rm -rf "$source"
}
