#!/bin/sh
# Writes PROGRAM.SECTION, PROGRAM.bash, PROGRAM.zsh and PROGRAM.fish in the current folder.
#
#   generate.sh PROGRAM SECTION VERSION COMMAND...
#
# COMMAND runs the program.
set -eu
here=$(dirname "$0") program=$1 section=$2 version=$3
shift 3

render() {
  awk -v program="$program" -v section="$section" -v version="$version" \
    -f "$here/help.awk" -f "$here/$1.awk" "$program.help"
}

"$@" --help >"$program.help"
commands=$(awk '/^$/ { listed = 0 } listed { print $1 } /^Commands:/ { listed = 1 }' "$program.help")
for command in $commands; do "$@" "$command" --help >>"$program.help"; done

render man >"$program.$section"
cat "$here/$program.roff" >>"$program.$section"
for shell in bash zsh fish; do render $shell >"$program.$shell"; done
