#!/usr/bin/env bash
# Installs what is missing, builds tensord, and runs a few ops on a private daemon.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source deploy/packages.sh

install_packages "${BUILD_PACKAGES[@]}"
cmake -S . -B build --log-level=NOTICE
cmake --build build --parallel "$(nproc)"

scratch=$(mktemp -d)
daemon=
stop() {
  [[ -z $daemon ]] || { kill "$daemon" 2>/dev/null && wait "$daemon"; } || true
  rm -rf "$scratch"
}
trap stop EXIT

unset TENSORD_TOKEN TENSORD_CA
export TENSORD_ADDR=unix:$scratch/tensord.sock
mkfifo "$scratch/ready"
build/bin/tensord --listen "$TENSORD_ADDR" >"$scratch/ready" &
daemon=$!
if ! read -r -t 120 ready <"$scratch/ready"; then
  echo "tensord did not start; its log is above." >&2
  exit 1
fi
echo "$ready"

show() {
  printf '\n$ tensorctl %s\n' "$*"
  (cd "$scratch" && "$OLDPWD/build/bin/tensorctl" "$@")
}
show status
show run add 'f32:[[1,2,3],[4,5,6]]' 'f32:[10,20,30]'
show run gelu 'f32:[[-1,0,1],[2,-2,0.5]]' -o gelu.npy
show run argmax gelu.npy axis=-1
show bench add --dtype f32 --shape 16 --concurrency 64 --duration 1s

printf '\nThat daemon is now stopping. Start your own with build/bin/tensord.\n'
