# Completion of tensorpost for fish. The command itself says what a word could become.

function __tensorpost_complete
    set -l words (commandline --tokenize --current-process --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor)
    for line in ($words[1] complete $words[2..] "$typed" 2>/dev/null)
        if test "$line" = :files
            # A path may follow NAME= or --option=.
            set -l name (string match --regex -- '^.*=' "$typed")
            set -l path (string replace --regex -- '^.*=' '' "$typed")
            printf '%s\n' "$name"(__fish_complete_path "$path")
        else
            printf '%s\n' $line
        end
    end
end

complete --command tensorpost --no-files --arguments '(__tensorpost_complete)'
