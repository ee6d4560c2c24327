# Sourced by the checks in this folder. It moves to the top of the repository, and makes $scratch,
# which goes at the end with every process that `background` started.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

PATIENCE_S=${PATIENCE_S:-180}
scratch=$(mktemp -d)
chmod 755 "$scratch"
started=()

clean_up() {
    local index
    for ((index = ${#started[@]} - 1; index >= 0; index--)); do
        kill -KILL "${started[index]}" 2>/dev/null || true
        wait "${started[index]}" 2>/dev/null || true
    done
    rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT

fail() {
    echo "FAILED: $*" >&2
    tail -n 10 "$scratch"/*.log >&2 2>/dev/null || true
    exit 1
}

need() {
    local tool
    for tool; do
        command -v "$tool" >/dev/null || fail "this check needs $tool; see docs/deploy.md"
    done
}

# check WHAT COMMAND...
check() {
    local output
    output=$("${@:2}" 2>&1) || fail "$1"$'\n'"$output"
    echo "ok   $1"
}

# says PATTERN COMMAND...: the command succeeds, and its output matches.
says() {
    local output
    output=$("${@:2}" 2>&1) && [[ $output =~ $1 ]] && return
    echo "wanted '$1', got: $output"
    return 1
}

# refuses PATTERN COMMAND...: the command fails, and its output matches.
refuses() {
    local output
    ! output=$("${@:2}" 2>&1) && [[ $output =~ $1 ]] && return
    echo "wanted a failure with '$1', got: $output"
    return 1
}

# background NAME COMMAND...: its log is $scratch/NAME.log, and its id is then in $!.
background() {
    "${@:2}" >"$scratch/$1.log" 2>&1 &
    started+=($!)
}

# await WHAT COMMAND...
await() {
    local deadline=$((SECONDS + PATIENCE_S)) output
    until output=$("${@:2}" 2>&1); do
        ((SECONDS < deadline)) || fail "gave up waiting for $1"$'\n'"$output"
        sleep 1
    done
}

# Makes the array `isolated`: a prefix for commands that share a network with nothing but loopback.
# There the default ports are free, and nothing else can be reached.
isolate_network() {
    background network unshare --net sh -c 'ip link set lo up && echo made && exec sleep infinity'
    # shellcheck disable=SC2034
    isolated=(nsenter "--net=/proc/$!/ns/net" env 'no_proxy=*')
    await "a network namespace" grep -q made "$scratch/network.log"
}

# debian_root FOLDER: a copy of a minimal Debian 12, which DEBIAN_BASE keeps between runs.
debian_root() {
    local base=${DEBIAN_BASE:-build/debian-base}
    if [[ ! -d $base ]]; then
        need debootstrap
        rm -rf --one-file-system "$base.new"
        mkdir -p "$base.new"
        check "debootstrap makes a base" debootstrap --variant=minbase bookworm "$base.new"
        mv "$base.new" "$base"
    fi
    cp -a "$base" "$1"
}

# first_example PREFIX...: runs the README's first request, by curl and by the command, after PREFIX.
first_example() {
    local softmax='0\.09003.*0\.2447.*0\.6652' # e^x / (e + e^2 + e^3)
    await "the server" "$@" curl -fsS localhost:8000/v2/health/ready
    check "the README's first example runs" \
        says "$softmax" "$@" sh -c "$(grep -m 1 '^curl .*softmax' README.md)"
    check "so does its command" \
        says "$softmax" "$@" sh -c "$(grep -m 1 '^tensorpost run softmax' README.md)"
}

release() {
    sed -n 's/.*TENSORPOST_VERSION "\(.*\)"/\1/p' kernels/core/version.h
}
