#!/bin/bash
# Makes a man page from a template and from SUBJECT, the program or file that the page describes, so
# that the two cannot differ.
#   make-page.sh TEMPLATE PAGE VERSION [SUBJECT]
# In the template, a line @COMMANDS@ becomes the help of a CLI11 program and all of its subcommands.
# @HELP@ becomes any other program's help, unchanged, and @FILE@ becomes the text of a file.
set -euo pipefail
template=$1 page=$2 version=$3 subject=${4:-}

escape() { sed 's/\\/\\e/g; s/-/\\-/g; s/^[.'\'']/\\\&&/'; }

# Keeps the input's line breaks, and still lets man wrap lines that are too long.
keep_lines() { escape | sed 's/^$/.PP/; t; s/^ *//; s/$/\n.br/'; }

# CLI11 starts each description in column 31, on the next line if the term is too long for that.
format_help() {
  awk '
    function print_term(wrapped) {
      if (term == "") return
      if (wrapped || substr(term, 30, 1) != " ") print "term " term
      else print "term " substr(term, 1, 30) "\n" substr(term, 31)
      term = ""
    }
    match($0, /^ +/) && RLENGTH >= 30 { print_term(1); print substr($0, RLENGTH + 1); next }
    { print_term(0) }
    /^[A-Za-z]+:$/ { listing = tolower($0) != "subcommands:"; begun = 1; next }
    /^$/ || /^  -h,--help/ { next }
    sub(/^Usage: /, "") { print "usage " $0; next }
    /^ / && begun { if (listing) term = $0; next }
    { print "text " $0 }
    END { print_term(0) }' | escape |
    sed -E 's/^term +([^ ]+)(.*[^ ])? *$/.TP\n\\fB\1\\fR\2/; s/^usage (.*)/.PP\n\\fB\1\\fR/; s/^text (.*)/.PP\n\\\&\1/'
}

# describe [SUBCOMMAND...]
describe() {
  local help name
  help=$("$subject" "$@" --help)
  (($# == 0)) || echo ".SS $(escape <<<"$*")"
  format_help <<<"${help//"$subject"/"${subject##*/}"}"
  while read -r name; do describe "$@" "$name"; done < <(
    awk '/^[^ ]/ { inside = tolower($0) == "subcommands:"; next } inside && /^  [^ ]/ { print $1 }' <<<"$help")
}

while IFS= read -r line; do
  case $line in
    @COMMANDS@) describe ;;
    @HELP@) "$subject" --help | keep_lines ;;
    @FILE@) keep_lines <"$subject" ;;
    *) printf '%s\n' "${line//@VERSION@/$version}" ;;
  esac
done <"$template" >"$page.new"
mv "$page.new" "$page"
