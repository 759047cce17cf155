# The completion for bash. It needs nothing of the bash-completion package.

# The names of page p's flags that take a value of that kind.
function taking(p, wanted,    names, i) {
  for (i = 1; i <= flags[p]; i++)
    if (value[p, i] != "" && kind(p, i) == wanted)
      names = names " " flag[p, i] (alias[p, i] == "" ? "" : " " alias[p, i])
  return names
}

function print_page(p, indent,    i, names) {
  for (i = 1; i <= flags[p]; i++) names = names " " flag[p, i]
  print indent "flags+='" names "'"
  print indent "plain+='" taking(p, "") "'"
  print indent "files+='" taking(p, "file") "'"
  print indent "folders+='" taking(p, "folder") "'"
}

END {
  for (p = 1; p <= last; p++) commands = commands " " command[p]
  print "# Completes " program " in bash.\n_" program "() {"
  print "  local current=$2 previous=$3 commands='" commands "'"
  print "  local flags= plain= files= folders= command= word"
  print_page(0, "  ")
  print "  for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do"
  print "    [[ $commands\\  == *\" $word \"* ]] && command=$word && break"
  print "  done\n  case $command in"
  for (p = 1; p <= last; p++) {
    print "    " command[p] ")"
    print_page(p, "      ")
    print "      ;;"
  }
  print "  esac"
  print "  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD-2]}"
  print "  COMPREPLY=()"
  print "  if [[ $plain\\  == *\" $previous \"* ]]; then\n    return"
  print "  elif [[ $files\\  == *\" $previous \"* ]]; then\n    compopt -o default"
  print "  elif [[ $folders\\  == *\" $previous \"* ]]; then\n    compopt -o dirnames"
  print "  elif [[ $current == -* || ! $commands ]]; then"
  print "    mapfile -t COMPREPLY < <(compgen -W \"$flags\" -- \"$current\")"
  print "  elif [[ $command ]]; then\n    compopt -o default"
  print "  else\n    mapfile -t COMPREPLY < <(compgen -W \"$commands\" -- \"$current\")\n  fi"
  print "}\ncomplete -F _" program " " program
}
