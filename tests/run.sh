#!/usr/bin/env bash
# Installs what is missing, builds, and runs every check.
#
#   tests/run.sh [STAGE]...
#
#   test      the optimised build, its C and Python tests, and the quickstart
#   lint      clang-format, clang-tidy, ruff, mypy and shellcheck
#   sanitize  the tests again under ASan and UBSan, and a short run of each fuzzer
#   races     the daemon under ThreadSanitizer, with mixed load
#
# With no stage it runs them all, in under 20 minutes on two cores. To fit, the analyzer follows
# fewer paths, and ASan sees a part: a sample of the conformance cases, the C tests that are not in
# SLOW_UNDER_ASAN, and the Python tests in GUARD_TESTS.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source deploy/packages.sh
source tests/gpu/toolkit.sh

jobs=$(nproc)
tools=$PWD/build/tools
export PATH=$tools/venv/bin:$PATH:$tools/grpcurl/bin:$tools/helm/bin:$tools/prometheus/usr/bin
PATH+=:$tools/haproxy/usr/sbin
# Python compiles only the modules that are used, and each of them once.
export PYTHONPYCACHEPREFIX=$tools/pycache
unset PYTHONDONTWRITEBYTECODE
cmake_flags=(-DTD_TESTS=ON -DTD_WERROR=ON --log-level=NOTICE)

# Those that send bad input, end things early or make them fail.
GUARD_TESTS=(
  tests/fault/test_sweep.py tests/models/test_loading.py
  tests/e2e/test_{daemon_{bad_input,calls,programs,stream},resident{,_shared},c_resident}.py
  tests/e2e/test_{http,inference_requests,model_{batching,repository},cli_files,durable}.py
)
SLOW_UNDER_ASAN='^(test_cuda_(nvrtc|kernels|routines)|draw_test|forecast_test)$'

install_tools() {
  # The linters are pinned, since each version formats and warns a little differently.
  install_packages "${BUILD_PACKAGES[@]}" libcmocka-dev clang libclang-rt-dev clang-format-14 \
    clang-tidy-14 shellcheck python3-venv git ca-certificates curl openssl xz-utils libb64-0d fish patchelf
  # The system's Python comes first. One built from source, as by pyenv, takes nearly twice as long.
  [[ -x $tools/venv/bin/pip ]] || PATH=/usr/bin:$PATH python3 -m venv "$tools/venv"
  pip install -q --no-compile -r tests/requirements.txt ./client/python
  tests/harness/perf_analyzer.sh "$tools/venv"
  cmake_flags+=(-DTD_CUDA_ROOT="$(find_cuda)")

  # grpcurl and Helm are not in Debian. Without them, their tests say that they were skipped.
  if ! command -v grpcurl >/dev/null && command -v micromamba >/dev/null; then
    micromamba create -qy -p "$tools/grpcurl" -c conda-forge grpcurl
  fi
  if ! command -v helm >/dev/null && command -v micromamba >/dev/null; then
    micromamba create -qy -p "$tools/helm" -c conda-forge kubernetes-helm
  fi
  command -v apt-get >/dev/null || return 0
  command -v promtool >/dev/null || unpack prometheus promtool # Later releases package it apart.
  command -v haproxy >/dev/null || unpack haproxy
}

# Installing these packages would start a system service, so they are only unpacked. Those after the
# first may not exist. The libraries that the first needs are installed.
unpack() (
  mkdir -p "$tools/$1"
  cd "$tools/$1"
  local apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)") libraries
  if ! "${apt[@]}" download "$1" 2>/dev/null; then
    mkdir -p lists/partial
    apt+=(-o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD")
    "${apt[@]}" update
    "${apt[@]}" download "$1"
  fi
  mapfile -t libraries < <(dpkg-deb -f "$1"_*.deb Depends | grep -oP '(^|, )\Klib(?!js)[^ ,]+')
  install_packages "${libraries[@]}"
  for package in "${@:2}"; do "${apt[@]}" download "$package" 2>/dev/null || true; done
  for package in ./*.deb; do dpkg -x "$package" .; done
  rm -rf ./*.deb ./*.bin lists
)

# Builds $target, or all, in a folder, with more flags for CMake.
build() {
  cmake -S . -B "$@" "${cmake_flags[@]}"
  cmake --build "$1" --parallel "$jobs" --target "${target:-all}" |
    { grep -vE '^\[ *[0-9]+[%/]' || true; }
}

# Runs a folder's C tests, but for those that $except matches, and then the named Python tests.
run_tests() {
  ctest --test-dir "$1" --parallel "$jobs" --output-on-failure --no-tests=error -E "${except:-^$}"
  TENSORD_BUILD=$1 pytest -q -n "$jobs" --dist loadfile "${@:2}"
}

stage_test() {
  ((whole)) || build build
  run_tests build tests
  deploy/quickstart.sh >build/quickstart.log 2>&1 || { cat build/quickstart.log && false; }
}

sources() { find kernels proto server client tests deploy -name build -prune -o -type f \( "$@" \) -print0; }

stage_lint() {
  sources -name '*.[ch]' -o -name '*.cuh' -o -name '*.cc' | xargs -0 clang-format-14 --dry-run --Werror
  sources -name '*.sh' | xargs -0 shellcheck -x .ci/run
  ruff check .
  ruff format --check .
  mypy --strict client/python/{src,examples} client/cli/fuzz/prelude
  local depth=()
  ((whole)) || build build
  ((!whole)) || depth=(--extra-arg-before={-Xclang,-analyzer-config,-Xclang,max-nodes=8000})
  sources -name '*.c' | xargs -0 -n 4 -P "$jobs" clang-tidy-14 -p build --quiet "${depth[@]}" 2>&1 |
    { grep -v ' generated\.$' || true; }
}

build_sanitize() {
  local sample=
  ((!whole)) || sample=--sample=1000
  build build/sanitize -DCMAKE_C_COMPILER=clang -DTD_SANITIZE=address,undefined \
    -DTD_CONFORM_FLAGS=$sample
}

stage_sanitize() {
  if ((whole)); then
    await build_sanitize
    except=$SLOW_UNDER_ASAN run_tests build/sanitize "${GUARD_TESTS[@]}"
  else
    build_sanitize
    run_tests build/sanitize tests
  fi
}

build_races() { target=races build build/races -DCMAKE_C_COMPILER=clang -DTD_SANITIZE=thread; }

# Only the daemon is built with the sanitizer. Its clients are those of the optimised build.
stage_races() {
  if ((whole)); then await build_races; else build build; build_races; fi
  TENSORD_BUILD=build python tests/fault/soak.py --daemon build/races/testbin/tensord_annotated \
    --minutes 0.3 --rounds 2 --share 0
}

# Many tests wait out timeouts, so a whole run does other work meanwhile, at the lowest priority.
declare -A background
meanwhile() {
  set -m # It gets a process group of its own, which can be ended as one.
  (
    renice -n 19 -p $BASHPID >/dev/null
    "$1"
  ) >"build/$1.log" 2>&1 </dev/null &
  background[$1]=$!
  set +m
  trap 'kill -- "${background[@]/#/-}" 2>/dev/null || true' EXIT
}

await() {
  local status=0
  wait "${background[$1]}" || status=$?
  unset "background[$1]"
  cat "build/$1.log"
  return $status
}

whole=$(($# == 0))
((!whole)) || set -- test sanitize races lint
for stage; do
  declare -F "stage_$stage" >/dev/null || { echo "usage: tests/run.sh [test|lint|sanitize|races]..." >&2 && exit 2; }
done
install_tools
if ((whole)); then
  build build
  for work in build_sanitize build_races stage_lint; do meanwhile $work; done
fi
for stage; do
  echo "== $stage (at ${SECONDS}s)"
  if ((whole)) && [[ $stage == lint ]]; then await stage_lint; else "stage_$stage"; fi
done
echo "== all passed in ${SECONDS}s"
