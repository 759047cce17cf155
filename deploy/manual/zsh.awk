# The completion for zsh.

function quote(text) { return "'" escape(text, "'", "'\\'") "'" }

function specification(p, i, name, joint,    action, text) {
  text = "[" escape(help[p, i], "[]:\\", "\\") "]"
  if (value[p, i] == "") return quote(name text)
  action = kind(p, i) == "file" ? "_files" : kind(p, i) == "folder" ? "_files -/" : " "
  return quote("*" name joint text ":" escape(value[p, i], ":", "\\") ":" action)
}

function print_flags(p, indent,    i) {
  for (i = 1; i <= flags[p]; i++) {
    print indent specification(p, i, flag[p, i], "=")
    if (alias[p, i] != "") print indent specification(p, i, alias[p, i], "")
  }
}

END {
  print "#compdef " program "\n\nlocal -a flags=("
  print_flags(0, "  ")
  print ")"
  if (!last) {
    print "_arguments $flags"
    exit
  }
  print "local curcontext=$curcontext state state_descr line\nlocal -A opt_args\nlocal -a names=("
  for (p = 1; p <= last; p++) print "  " quote(command[p] ":" summary[p])
  print ")\n_arguments -C $flags '1: :->command' '*:: :->arguments' && return"
  print "if [[ $state == command ]]; then\n  _describe command names\n  return\nfi"
  print "case $words[1] in"
  for (p = 1; p <= last; p++) {
    print "  " command[p] ") flags+=("
    print_flags(p, "    ")
    print "  ) ;;"
  }
  print "esac\n_arguments $flags '*:file:_files'"
}
