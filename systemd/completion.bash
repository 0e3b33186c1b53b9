# bash completion for snipbench and snipbenchd. It reads their --help, so it knows every command.
# shellcheck shell=bash

_snipbench_commands() {
    "$1" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z][a-z-]*\) .*/\1/p'
}

_snipbench() {
    local program=${1/#\~/$HOME} current=$2 previous=$3 commands command='' word help words=''

    commands=$(_snipbench_commands "$program")
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ -z $command && $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]]; then
            command=$word
        fi
    done
    help=$("$program" ${command:+"$command"} --help 2>/dev/null)

    if [[ $current == -* ]]; then
        words=$(grep -oE '^  --[a-z-]+(, --[a-z-]+)*' <<<"$help" | tr -d ,)
    elif [[ $previous =~ ^--[a-z-]+$ ]] && grep -q -e "^  $previous [^ ]" <<<"$help"; then
        # A value: one of those that the help lists as a|b, else a file.
        words=$(sed -nE "s/^  $previous ([a-z_-]+(\|[a-z_-]+)+) .*/\1/p" <<<"$help" | tr '|' ' ')
    elif [[ -z $command ]]; then
        words=$commands
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _snipbench snipbench snipbenchd
