#!/usr/bin/env bash
# Installs the packages, the tarball and the wheel in fresh Debian roots, and uses them there.
#
#   tests/install/fresh_root.sh [FOLDER]
#
# It needs root, debootstrap, systemd-nspawn, the tests' Python, and a finished build with tests in
# build or TENSORD_BUILD. Build on the release that it installs on, which is this host's. FOLDER
# (build/roots) keeps the bare root and the downloads for the next run.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$(realpath "${TENSORD_BUILD:-$root/build}")
work=$(realpath -m "${1:-$build/roots}")
export PATH=$build/tools/venv/bin:$PATH
kit=$work/kit

# The kit is all that a root sees of this host, at /kit.
make_kit() {
  rm -rf "$kit"
  mkdir -p "$kit"/{debs,models,example} "$work"/{wheels,archives}
  cpack -G DEB --config "$build/CPackConfig.cmake" -B "$kit/debs" >/dev/null
  "$root/deploy/tarball.sh" "$build" "$kit"
  python -m build --wheel --no-isolation --outdir "$kit" "$root/client/python" >/dev/null
  git clone -q --bare --depth 1 "file://$root" "$kit/tensord.git"
  cp "$root"/tests/install/{steps.sh,job.py} "$build/testbin/libpuppet_gpu.so" "$kit"
  first_block c >"$kit/example/example.c"
  first_block cmake >"$kit/example/CMakeLists.txt"
  PYTHONPATH=$root/tests python - "$kit/models" <<'END'
import sys, numpy
from harness.models import lookup_model, save_model
save_model(sys.argv[1], "lookup", lookup_model(numpy.arange(6, dtype="f4").reshape(3, 2)))
END
}

first_block() {
  awk -v fence="\`\`\`$1" 'inside && /^```/ { exit } inside; $0 == fence { inside = 1 }' "$root/docs/c-client.md"
}

# What pip would fetch in the root: the wheel's dependencies, and what builds it.
fetch_wheels() {
  local version
  version=$(chroot "$work/root" python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')
  pip download -q --python-version "$version" --only-binary :all: -d "$work/wheels" \
    "$kit"/*.whl hatchling grpcio-tools
  rm "$work"/wheels/tensord-*
}

new_root() {
  if [[ ! -x $work/bare/usr/bin/apt-get || -e $work/bare/debootstrap ]]; then
    # shellcheck source=/dev/null
    debootstrap --variant=minbase "$(source /etc/os-release && echo "$VERSION_CODENAME")" "$work/bare" >/dev/null
  fi
  rm -rf --one-file-system "$work/root"
  cp -a "$work/bare" "$work/root"
}

enter() {
  systemd-nspawn -q --register=no --keep-unit --link-journal=no --console=pipe -D "$work/root" \
    --bind-ro="$kit:/kit" --bind-ro="$work/wheels:/wheels" \
    --bind="$work/archives:/var/cache/apt/archives" "$@" </dev/null
}

# Only apt has the network. NAME.deb is one of ours.
install() { enter --resolv-conf=replace-host --bind-ro=/etc/hosts bash /kit/steps.sh add "$@"; }

step() {
  echo "== $1 (at ${SECONDS}s)"
  enter --private-network bash /kit/steps.sh "$1"
}

make_kit
new_root
step tarball
install tensorctl.deb libtensord0.deb
step client_alone

new_root
install tensord.deb
step server_alone
install tensorctl.deb libtensord0.deb python3-venv git
fetch_wheels
step wheel
step main_job
install libtensord-dev.deb gcc libc6-dev make pkg-config cmake
step c_programs
if compgen -G "$kit/debs/tensord-cuda_*" >/dev/null; then
  install tensord-cuda.deb
  step cuda_without_cuda
else
  echo "== skipped cuda_without_cuda: the CUDA module was not built"
fi

install systemd
echo "== service (at ${SECONDS}s)"
enter --private-network --boot systemd.run='"bash /kit/steps.sh service"' || true
cat "$work/root/service.log"
grep -qx 'the service passed' "$work/root/service.log"
echo "== all passed in ${SECONDS}s"
