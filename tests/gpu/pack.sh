#!/usr/bin/env bash
# Packs what a GPU host needs for tests/gpu/run.sh, which needs no network and none of the build's
# libraries there.
#
#   tests/gpu/pack.sh [FOLDER]
#
# FOLDER (build/bundle) gets tensord-gpu.tar.gz and a copy of run.sh. The programs come from a build
# that this script makes in build, or from the finished one that TENSORD_BUILD names.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
output=${1:-$root/build/bundle}
build=${TENSORD_BUILD:-$root/build}
limit_mib=45

if [[ ! ${TENSORD_BUILD:-} ]]; then
  source "$root/tests/gpu/toolkit.sh"
  cuda=$(find_cuda)
  cmake -S "$root" -B "$build" -DTD_TESTS=ON -DTD_CUDA_ROOT="$cuda" --log-level=NOTICE >/dev/null
  cmake --build "$build" --parallel "$(nproc)" | { grep -vE '^\[ *[0-9]+[%/]' || true; }
fi
if [[ ! -f $build/lib/tensord/libtensord_cuda.so || ! -f $build/testbin/test_gpu_kernels ]]; then
  echo "$build has no CUDA module, or no tests" >&2
  exit 1
fi
for library in cuBLASLt:cublasLtCreate cuDNN:cudnnCreate; do
  grep -q "${library#*:}" "$build/lib/tensord/libtensord_cuda.so" && verb=has || verb="is WITHOUT"
  echo "The bundle $verb support for ${library%:*}"
done

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$output" "$stage"/{bin,libexec,lib/tensord,python/tensord,tests/{bench,conform,harness}}
programs=("$build"/bin/{tensord,tensorctl} "$build"/testbin/{conform,fusion,test_{gpu,cuda}_{kernels,routines}})
programs+=("$build"/testbin/{resident_driver,no_work_server})
cp "${programs[@]}" "$stage/libexec"
cp "$build"/lib/tensord/libtensord_cuda{,_standin}.so "$stage/lib/tensord"
cp "$build/lib/libgpu_runner.so" "$stage/lib"

source "$root/deploy/libraries.sh"
needed_libraries "${programs[@]}" "$stage"/lib/tensord/* | xargs -d '\n' realpath -s | sort -u |
  xargs -d '\n' cp -L -t "$stage/lib"

# The libraries are for these programs alone: they would shadow those of the host's Python.
for program in "$stage"/libexec/*; do
  cat >"$stage/bin/${program##*/}" <<'END'
#!/bin/sh
top=$(dirname "$0")/..
export LD_LIBRARY_PATH="$top/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$top/libexec/${0##*/}" "$@"
END
done
chmod +x "$stage"/bin/*

(cd "$root/client/python/src" && find tensord -name "*.py" -exec cp --parents -t "$stage/python" {} +)
protoc -I"$root/proto" --descriptor_set_out="$stage/python/tensord/compute.binpb" \
  tensord/v1/compute.proto inference/v2/inference.proto
cp "$root"/tests/{conftest.py,pytest.ini} "$stage/tests"
cp "$root"/tests/bench/{gpu*,measure,fusion,scaling,sharing}.py "$stage/tests/bench"
cp "$root"/tests/conform/*.{py,jsonl} "$stage/tests/conform"
cp "$root"/tests/harness/*.py "$stage/tests/harness"
cp "$root/LICENSE" "$stage"

tar -C "$stage" -czf "$output/tensord-gpu.tar.gz" .
cp "$root/tests/gpu/run.sh" "$output"
bytes=$(stat -c %s "$output/tensord-gpu.tar.gz")
echo "$output/tensord-gpu.tar.gz has $((bytes >> 10)) KiB"
if ((bytes >= limit_mib << 20)); then
  echo "That is over the limit of $limit_mib MiB" >&2
  exit 1
fi
