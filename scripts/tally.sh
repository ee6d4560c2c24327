# Sourced by the test scripts: runs suites, goes on past failures, and adds up their counts.
# shellcheck shell=bash

passed=0 failed=0 skipped=0
broken=()

# The number before a word in a runner's closing line, or 0.
count_of() {
    if [[ $2 =~ ([0-9]+)\ $1 ]]; then echo "${BASH_REMATCH[1]}"; else echo 0; fi
}

# suite TITLE COMMAND...
suite() {
    local title=$1 log status closing failures
    shift
    printf '\n== %s\n' "$title"
    log=$(mktemp)
    "$@" 2>&1 | tee "$log"
    status=${PIPESTATUS[0]}
    closing=$(grep -aE '^[0-9]+ (passed|failed|skipped|error)' "$log" | tail -n 1)
    rm -f "$log"

    failures=$(($(count_of failed "$closing") + $(count_of error "$closing")))
    # A crash or a sanitizer's report fails a suite without being counted in it.
    ((status == 0 || failures > 0)) || failures=1
    ((failures == 0)) || broken+=("$title")
    passed=$((passed + $(count_of passed "$closing")))
    skipped=$((skipped + $(count_of skipped "$closing")))
    failed=$((failed + failures))
}

# http_suite SERVER DEVICES [PYTEST ARGUMENT]...
http_suite() {
    suite "HTTP tests of $1 on $2" env TENSORPOSTD="$PWD/$1" TEST_DEVICES="$2" \
        "${PYTHON:-python3}" -m pytest -q --color=no --tb=short -p no:cacheprovider "${@:3}"
}

has_gpu() {
    [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]
}

finish() {
    echo
    ((${#broken[@]} == 0)) || printf 'FAILED: %s\n' "${broken[@]}"
    echo "$passed passed, $failed failed, $skipped skipped"
    ((failed == 0 && passed > 0))
}
