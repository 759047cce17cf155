#!/usr/bin/env bash
# Installs what is missing, builds, and runs every check.
#
#   tests/run.sh [STAGE]...
#
#   test      the optimised build, its C and Python tests, and the quickstart
#   lint      clang-format, clang-tidy, ruff, mypy and shellcheck
#   sanitize  the tests again under ASan and UBSan, and a short run of each fuzzer
#   races     the daemon under ThreadSanitizer, with mixed load
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source deploy/packages.sh
source tests/gpu/toolkit.sh

jobs=$(nproc)
tools=$PWD/build/tools
export PATH=$tools/venv/bin:$PATH:$tools/grpcurl/bin:$tools/prometheus/usr/bin
cmake_flags=(-DTD_TESTS=ON -DTD_WERROR=ON --log-level=NOTICE)

install_tools() {
  # The linters are pinned, since each version formats and warns a little differently.
  install_packages "${BUILD_PACKAGES[@]}" libcmocka-dev clang libclang-rt-dev clang-format-14 \
    clang-tidy-14 shellcheck python3-venv git ca-certificates curl openssl xz-utils libb64-0d
  [[ -x $tools/venv/bin/pip ]] || python3 -m venv "$tools/venv"
  pip install -q -r tests/requirements.txt ./client/python
  tests/harness/perf_analyzer.sh "$tools/venv"
  cmake_flags+=(-DTD_CUDA_ROOT="$(find_cuda)")

  # grpcurl is not in Debian. Without it, the tests that use it say that they were skipped.
  if ! command -v grpcurl >/dev/null && command -v micromamba >/dev/null; then
    micromamba create -qy -p "$tools/grpcurl" -c conda-forge grpcurl
  fi
  command -v promtool >/dev/null || ! command -v apt-get >/dev/null || unpack_prometheus
}

# Installing Debian's package would start a system service, so it is only unpacked.
unpack_prometheus() (
  mkdir -p "$tools/prometheus"
  cd "$tools/prometheus"
  local apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)")
  if ! "${apt[@]}" download prometheus 2>/dev/null; then
    mkdir -p lists/partial
    apt+=(-o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD")
    "${apt[@]}" update
    "${apt[@]}" download prometheus
  fi
  "${apt[@]}" download promtool 2>/dev/null || true # Later releases package it apart.
  for package in ./*.deb; do dpkg -x "$package" .; done
  rm -rf ./*.deb ./*.bin lists
)

# Builds $target, or all, in a folder, with more flags for CMake.
build() {
  cmake -S . -B "$@" "${cmake_flags[@]}"
  cmake --build "$1" --parallel "$jobs" --target "${target:-all}" |
    { grep -vE '^\[ *[0-9]+[%/]' || true; }
}

run_tests() {
  ctest --test-dir "$1" --parallel "$jobs" --output-on-failure --no-tests=error
  TENSORD_BUILD=$1 pytest -q -n "$jobs" --dist loadfile tests
}

stage_test() {
  build build
  run_tests build
  deploy/quickstart.sh >build/quickstart.log 2>&1 || { cat build/quickstart.log && false; }
}

sources() { find kernels proto server client tests deploy -name build -prune -o -type f \( "$@" \) -print0; }

stage_lint() {
  sources -name '*.[ch]' -o -name '*.cuh' -o -name '*.cc' | xargs -0 clang-format-14 --dry-run --Werror
  sources -name '*.sh' | xargs -0 shellcheck -x .ci/run
  ruff check .
  ruff format --check .
  mypy --strict client/python/{src,examples} client/cli/fuzz/script_prelude.py
  [[ ${lint_log:-} ]] || build build
  sources -name '*.c' | xargs -0 -n 4 -P "$jobs" clang-tidy-14 -p build --quiet 2>&1 |
    { grep -v ' generated\.$' || true; }
}

stage_sanitize() {
  build build/sanitize -DCMAKE_C_COMPILER=clang -DTD_SANITIZE=address,undefined
  run_tests build/sanitize
}

# Only the daemon is built with the sanitizer. Its clients are those of the optimised build.
stage_races() {
  build build
  target=races build build/races -DCMAKE_C_COMPILER=clang -DTD_SANITIZE=thread
  TENSORD_BUILD=build python tests/fault/soak.py --daemon build/races/testbin/tensord_annotated \
    --minutes 0.3 --rounds 2 --share 0
}

# Many tests wait out timeouts, so a whole run lints meanwhile, at the lowest priority.
lint_meanwhile() {
  build build
  lint_log=build/lint.log
  set -m # It gets a process group of its own, which can be ended as one.
  (
    renice -n 19 -p $BASHPID >/dev/null
    stage_lint
  ) >"$lint_log" 2>&1 </dev/null &
  linting=$!
  set +m
  trap 'kill -- -$linting 2>/dev/null || true' EXIT
}

await_lint() {
  local status=0
  wait "$linting" || status=$?
  trap - EXIT
  cat "$lint_log"
  return $status
}

whole=$(($# == 0))
((!whole)) || set -- test sanitize races lint
for stage; do
  declare -F "stage_$stage" >/dev/null || { echo "usage: tests/run.sh [test|lint|sanitize|races]..." >&2 && exit 2; }
done
install_tools
((!whole)) || lint_meanwhile
for stage; do
  echo "== $stage (at ${SECONDS}s)"
  if ((whole)) && [[ $stage == lint ]]; then await_lint; else "stage_$stage"; fi
done
echo "== all passed in ${SECONDS}s"
