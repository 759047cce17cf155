# The completion for fish.

function quote(text) { return "'" escape(text, "'\\", "\\") "'" }

function print_flags(p, condition,    i, options) {
  for (i = 1; i <= flags[p]; i++) {
    options = " -l " substr(flag[p, i], 3) (alias[p, i] == "" ? "" : " -s " substr(alias[p, i], 2))
    if (value[p, i] != "") options = options (kind(p, i) == "file" ? " -rF" : " -x")
    if (kind(p, i) == "folder") options = options " -a '(__fish_complete_directories)'"
    print "complete -c " program condition options " -d " quote(help[p, i])
  }
}

END {
  print "# Completes " program " in fish."
  for (p = 1; p <= last; p++) commands = commands " " command[p]
  first = last ? " -n 'not __fish_seen_subcommand_from" commands "'" : ""
  print "complete -c " program first " -f"
  print_flags(0, "")
  for (p = 1; p <= last; p++) {
    print "complete -c " program first " -a " command[p] " -d " quote(summary[p])
    print_flags(p, " -n '__fish_seen_subcommand_from " command[p] "'")
  }
}
