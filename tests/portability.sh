#!/usr/bin/env bash
# Installs what is missing, and checks the builds that tests/run.sh does not make.
#
#   tests/portability.sh [CHECK]...
#
#   clang    everything with Clang ($CLANG, or clang), optimised, and the C tests
#   grpc     the same against conda-forge's newest gRPC, and the tests of the transport on it
#   aarch64  the programs cross-compiled, and the kernels' tests under qemu-user
#
# With no check it runs them all. Each builds in its own folder, with warnings as errors.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source deploy/packages.sh

jobs=$(nproc)
tools=$PWD/build/tools

TRANSPORT_TESTS=(
  tests/e2e/test_daemon_{bad_input,calls,memory,queues,recovery,start,stream}.py
  tests/e2e/test_{resident,slow_clients,tls,tokens}.py
  tests/e2e/test_{c_client,c_resident,client_retries,client_tenants,cli_connection,logs}.py
)

# Builds everything in a folder, with more flags for CMake.
build() {
  cmake -S . -B "$@" -DTD_TESTS=ON -DTD_WERROR=ON --log-level=NOTICE
  cmake --build "$1" --parallel "$jobs"
}

run_c_tests() { ctest --test-dir "$@" --parallel "$jobs" --output-on-failure --no-tests=error; }

build_with_clang() {
  [[ ${CLANG:-} ]] || install_packages clang
  build "$@" -DCMAKE_C_COMPILER="${CLANG:-clang}"
}

check_clang() {
  build_with_clang build/clang
  run_c_tests build/clang
}

check_grpc() {
  command -v micromamba >/dev/null || { echo "The grpc check needs micromamba." >&2 && exit 1; }
  [[ -d $tools/grpc ]] || micromamba create -qy -p "$tools/grpc" -c conda-forge libgrpc zlib
  install_packages python3-venv openssl
  [[ -x $tools/venv/bin/pip ]] || python3 -m venv "$tools/venv"
  "$tools/venv/bin/pip" install -q -r tests/requirements.txt ./client/python
  build_with_clang build/grpc -DCMAKE_PREFIX_PATH="$tools/grpc"
  TENSORD_BUILD=build/grpc "$tools/venv/bin/pytest" -q -n "$jobs" --dist loadfile "${TRANSPORT_TESTS[@]}"
}

# Debian's arm64 libraries, unpacked into a folder. The host's own packages stay as they are.
unpack_arm64() (
  local root=$1 state=$1/apt
  [[ ! -e $root/complete ]] || return 0
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
    -o APT::Sandbox::User="$(id -un)")
  local package libraries=(libc6-dev libcmocka-dev)
  for package in "${BUILD_PACKAGES[@]}"; do [[ $package != *-dev ]] || libraries+=("$package"); done
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends "${libraries[@]}"
  for package in "$state"/archives/*.deb; do dpkg -x "$package" "$root"; done
  # An absolute link would lead out of the folder.
  find "$root" -lname '/*' | while read -r link; do ln -sfn "$root$(readlink "$link")" "$link"; done
  rm -rf "$state"
  touch "$root/complete"
)

check_aarch64() {
  install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
  unpack_arm64 "$tools/arm64"
  local cross=(--toolchain deploy/aarch64.cmake -DCMAKE_SYSROOT="$tools/arm64")
  build build/aarch64 "${cross[@]}" -DTD_KERNELS_ONLY=ON
  run_c_tests build/aarch64
  cmake -S . -B build/aarch64 -DTD_KERNELS_ONLY=OFF --log-level=NOTICE
  cmake --build build/aarch64 --parallel "$jobs" --target tensord tensorctl
}

(($#)) || set -- clang grpc aarch64
for check; do
  declare -F "check_$check" >/dev/null || { echo "usage: tests/portability.sh [clang|grpc|aarch64]..." >&2 && exit 2; }
done
install_packages "${BUILD_PACKAGES[@]}" libcmocka-dev
for check; do
  echo "== $check (at ${SECONDS}s)"
  "check_$check"
done
echo "== all passed in ${SECONDS}s"
