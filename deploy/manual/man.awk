# The man page, up to the sections that PROGRAM.roff adds.

function roff(text) {
  text = escape(text, "\\-", "\\")
  gsub(/'/, "\\(aq", text)
  return "\\&" text
}

# Lines that are indented keep their layout.
function print_lines(text,    lines, count, i, verbatim, indented, begun) {
  count = split(text, lines, "\n")
  for (i = 1; i <= count; i++) {
    indented = lines[i] ~ /^ /
    if (verbatim && !indented) print ".EE"
    if (lines[i] != "" && !begun) print ".PP"
    if (indented && !verbatim) print ".EX"
    verbatim = indented
    begun = lines[i] != ""
    if (begun) print roff(lines[i])
  }
}

function print_flags(p,    i) {
  for (i = 1; i <= flags[p]; i++) {
    print ".TP"
    printf "\\fB%s\\fR", roff((alias[p, i] == "" ? "" : alias[p, i] ", ") flag[p, i])
    print value[p, i] == "" ? "" : " \\fI" roff(value[p, i]) "\\fR"
    print roff(help[p, i])
  }
}

END {
  printf ".TH %s %s \"\" \"tensord %s\"\n.nh\n.ad l\n", toupper(program), section, version
  print ".SH NAME\n" program " \\- " tolower(substr(summary[0], 1, 1)) substr(summary[0], 2)
  print ".SH SYNOPSIS\n" roff(usage[0])
  print ".SH OPTIONS"
  print_flags(0)
  print_lines(prose[0])
  if (last) print ".SH COMMANDS"
  for (p = 1; p <= last; p++) {
    print ".SS " roff(usage[p]) "\n" roff(summary[p]) "."
    print_lines(prose[p])
    print_flags(p)
    print_lines(examples[p])
  }
  print ".SH EXAMPLES"
  print_lines(examples[0])
}
