# Reads a program's --help, followed by that of each of its commands. Page 0 is the program's, and
# the commands' are 1 to last.
#
#   command[p], usage[p], summary[p]
#   prose[p], examples[p]                          whole lines
#   flag[p, i], alias[p, i], value[p, i], help[p, i]   for i from 1 to flags[p]

BEGIN { last = -1 }

/^Usage: / {
  last++
  command[last] = last ? $3 : ""
  usage[last] = substr($0, length("Usage: ") + 1)
  part = "prose"
  next
}

/^Commands:/ { part = "skipped"; next }
/^Flags of every command/ { part = last ? "skipped" : "prose"; next }
/^Flags:/ { next }
/^Examples:/ { part = "examples"; next }
/^Exit status:/ { next }
/^$/ { part = "prose" }
part == "skipped" { next }
part == "examples" { examples[last] = examples[last] $0 "\n"; next }

/^  (-[a-zA-Z], )?--[a-z]/ {
  n = ++flags[last]
  word = 1
  if ($1 ~ /,$/) alias[last, n] = substr($(word++), 1, 2)
  flag[last, n] = $word
  rest = substr($0, index($0, $word) + length($word))
  if (rest ~ /^ [A-Z][A-Z=,.:]*( |$)/) {
    value[last, n] = $(word + 1)
    rest = substr(rest, length(value[last, n]) + 2)
  }
  sub(/^ +/, "", rest)
  help[last, n] = rest
  part = "flag"
  next
}

part == "flag" && /^   / {
  sub(/^ +/, " ")
  help[last, n] = help[last, n] $0
  next
}

NF && summary[last] == "" { summary[last] = $0; sub(/\.$/, "", summary[last]); next }
{ prose[last] = prose[last] $0 "\n" }

# What a flag's value can be completed with: "file", "folder" or "".
function kind(p, i) {
  return value[p, i] ~ /FILE/ ? "file" : value[p, i] ~ /DIR|FOLDER/ ? "folder" : ""
}

# Puts before in front of each of the characters in text.
function escape(text, characters, before,    out, at, c) {
  for (at = 1; at <= length(text); at++) {
    c = substr(text, at, 1)
    out = out (index(characters, c) ? before : "") c
  }
  return out
}
