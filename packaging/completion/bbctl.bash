# Bash completion for bbctl and bbd. It reads their --help, so it knows what they do.
# shellcheck shell=bash

# _cistern_listed HEADING <HELP: the names under that heading.
_cistern_listed() {
  awk -v heading="$1:" '/^[^ ]/ { inside = tolower($0) == heading; next }
    inside && /^(  [^ ]| {3,12}--)/ { # From CLI11 2.5, long options have a column of their own.
      name = $1 ~ /,$/ ? $1 $2 : $1; gsub(/,/, "\n", name); print name }'
}

_cistern_complete() {
  local -a command=("${1/#\~/$HOME}")
  local word help heading=subcommands
  help=$("${command[@]}" --help 2>/dev/null)
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ $word == -- ]]; then
      [[ $3 != -- ]] || mapfile -t COMPREPLY < <(compgen -c -- "$2")
      return 0
    fi
    # Nothing but a subcommand's name is passed on, so that completing never does any work.
    _cistern_listed subcommands <<<"$help" | grep -qxF -- "$word" || continue
    command+=("$word")
    help=$("${command[@]}" --help 2>/dev/null)
  done
  [[ $2 != -* ]] || heading=options
  mapfile -t COMPREPLY < <(compgen -W "$(_cistern_listed $heading <<<"$help")" -- "$2")
}

complete -o default -F _cistern_complete bbctl bbd
