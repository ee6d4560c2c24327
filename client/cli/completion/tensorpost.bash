# shellcheck shell=bash
# Completion of tensorpost for bash. The command itself says what a word could become.

_tensorpost() {
    local words line typed=${2-}
    # Bash cuts words at '=', ':' and '@', so the line is split afresh.
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
    [[ ${COMP_LINE:COMP_POINT-1:1} == [[:space:]] ]] && words+=("")
    local kept=$((${#words[-1]} - ${#typed}))
    COMPREPLY=()
    while IFS= read -r line; do
        if [[ $line == :files ]]; then
            compopt -o filenames 2>/dev/null
            mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$typed")
        else
            COMPREPLY+=("${line:kept}")
        fi
    done < <("${1/#\~/$HOME}" complete "${words[@]:1}" 2>/dev/null)
    if [[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == *= ]]; then
        compopt -o nospace +o filenames 2>/dev/null
    fi
    return 0
}

complete -F _tensorpost tensorpost
