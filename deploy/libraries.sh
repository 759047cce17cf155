# Gathers shared libraries for a host that lacks them. Sourced by deploy/tarball.sh and
# tests/gpu/pack.sh.
# shellcheck shell=bash

# Prints the path of each library that the files need, and fails if one is missing. The host has its
# own C and C++ runtimes, which must match each other, and its own CUDA.
needed_libraries() {
  local hosts='^(lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|cuda|cudart|nvrtc)\.so|ld-linux)'
  local listing name path
  listing=$(ldd "$@") || return
  while read -r name path; do
    [[ $name =~ $hosts ]] && continue
    [[ -f $path ]] || { echo "cannot find $name" >&2 && return 1; }
    echo "$path"
  done < <(sed -nE 's/ \(0x[0-9a-f]+\)$//; s/^\s*(\S+) => /\1 /p' <<<"$listing" | sort -u)
}
