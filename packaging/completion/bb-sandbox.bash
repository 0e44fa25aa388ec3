# Bash completion for bb-sandbox. It reads the synopsis in --help.
# shellcheck shell=bash

_bb_sandbox_complete() {
  local synopsis words=''
  synopsis=$("${1/#\~/$HOME}" --help 2>/dev/null | sed 's/^usage://; /^$/,$d')
  if ((COMP_CWORD == 1)); then
    words=$(awk '$1 == "bb-sandbox" { print $2 }' <<<"$synopsis")
  elif [[ $2 == -* && " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]]; then
    words=$(awk -v verb="${COMP_WORDS[1]}" '$1 == "bb-sandbox" { inside = $2 == verb } inside' <<<"$synopsis" |
      grep -oE -- '--[a-z][a-z-]*')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}

complete -o default -F _bb_sandbox_complete bb-sandbox
