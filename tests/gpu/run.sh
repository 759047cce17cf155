#!/usr/bin/env bash
# Tests and measures the CUDA backend on cuda:0, from the bundle that tests/gpu/pack.sh made, in
# under 15 minutes.
#
#   run.sh [--rehearse] [STEP]...
#
#   daemon    the daemon starts on the GPU and serves a call
#   conform   the C conformance suite
#   kernels   every way of indexing and reducing, and counts past 32 bits
#   routines  the conformance cases of matmul, conv and the like, with and without libraries
#   models    three networks are served, beside PyTorch
#   fusion    random programs give the same bits fused and unfused
#   fuzz      tensorctl fuzz finds nothing
#   bench     the kernels beside eager PyTorch and torch.compile
#   chain     a fused chain on resident tensors, through the daemon
#   requests  an upload beside a pinned copy, and a small op beside the CPU
#   replay    served MiniLM beside PyTorch replaying a CUDA graph
#   sharing   tenants share the GPU by weight, and overload is shed
#   scaling   small calls on every network thread, beside one
#   sanitize  compute-sanitizer on a sample
#   numpy     NumPy judges the daemon's answers
#
# --rehearse tries this script on a machine with no GPU, with the stand-in and small samples.
# Logs go to $OUT, or else to a new folder. Exits with 77 if there is no GPU.
# STEP_SECONDS takes the place of the time that each step is allowed, TOTAL_SECONDS of that for all,
# and JOBS of the number of cores.
#
# Steps are called by name, which hides them from shellcheck.
# shellcheck disable=SC2317
set -uo pipefail

readonly SKIPPED=77 TOTAL_SECONDS=${TOTAL_SECONDS:-870}
declare -A allowed=([daemon]=40 [conform]=180 [kernels]=120 [fusion]=60 [fuzz]=90 [bench]=360
  [chain]=60 [requests]=90 [replay]=90 [routines]=90 [models]=60 [sharing]=90
  [scaling]=60 [sanitize]=120 [numpy]=240)

# A step runs in a process of its own, with its output in a log. Its last line sums it up.

# Runs a command beside a daemon, which must then stop cleanly.
with_daemon() {
  local word address pid status=1
  [[ -p ready ]] || mkfifo ready
  bin/tensord --listen 127.0.0.1:0 --device cuda:0 >ready &
  pid=$!
  if read -r word address <ready && [[ $word == ready ]]; then
    address=${address#*grpc=}
    TENSORD_ADDR=${address%% *} "$@"
    status=$?
    kill $pid
  fi
  wait $pid && return $status
}

step_daemon() {
  local answer
  answer=$(with_daemon bin/tensorctl run mul '[2, 3]' 21 --device cuda:0) || return
  echo "[2, 3] * 21 is ${answer//$'\n'/ }"
  [[ $answer == *42*63* ]]
}

step_fuzz() {
  local amount=(--duration "$((limit < 60 ? limit * 2 / 3 : 40))s") status
  [[ ! $rehearsal ]] || amount=(--count 3)
  with_daemon bin/tensorctl fuzz --device cuda:0 "${amount[@]}" --jobs "$jobs" --keep-going \
    --save "$OUT/fuzz-failures" >fuzz.out
  status=$?
  cat fuzz.out
  return $status
}

# conform_in_shards NAME [FLAG]... leaves each shard's output in NAME.N. They stop in time to say
# how far they came.
conform_in_shards() {
  local name=$1 shard pids=() status=0
  for ((shard = 0; shard < jobs; shard++)); do
    (stdbuf -oL bin/conform --backend cuda:0 --shard "$shard/$jobs" ${rehearsal:+--sample 5} \
      --seconds $((limit - 5)) "${@:2}" 2>&1 | tee "$name.$shard") &
    pids+=($!)
  done
  for shard in "${pids[@]}"; do wait "$shard" || status=1; done
  return $status
}

count_cases() {
  awk '/^(conform|routines):/ { passed += $2; failed += $4; left += $6 }
       END { printf "%d cases passed, %d failed%s\n", passed, failed,
                    left ? ", " left " not reached" : "" }' "$@"
}

step_conform() {
  local status=0
  conform_in_shards conform || status=1
  count_cases conform.*
  return $status
}

step_routines() {
  local pattern patterns=(/f16/ /bf16/ /f32/ /f64/) pid pids=() status=0 used
  [[ ! $rehearsal ]] || patterns=(/f32/tf32)
  for pattern in "${patterns[@]}"; do
    ("bin/${kernels/kernels/routines}" "$pattern" 2>&1 | tee "routines.tuned.${#pids[@]}") &
    pids+=($!)
  done
  conform_in_shards routines --only routine/ || status=1
  for pid in "${pids[@]}"; do wait "$pid" || status=1; done
  echo "== the failures, and what the libraries were used for"
  grep -h '^FAILED' routines.* | sort -u | head -n 30
  grep -h '^cuda:0 ' routines.* | sort -u
  used=$(grep -ohP 'uses \K(cuBLASLt|cuDNN) \d+' routines.* | sort -u | paste -sd ' ')
  echo "$(count_cases routines.*), with ${used:-no library}"
  return $status
}

step_models() {
  has_modules torch onnx numpy ml_dtypes grpc google.protobuf || return
  local amount=(--patience $((limit - 18)))
  [[ ! $rehearsal ]] || amount=(--rehearse)
  python3 tests/bench/gpu_models.py "${amount[@]}"
}

step_kernels() {
  "bin/$kernels" 2>&1 | tee kernels.out || return
  awk '/PASSED +] [0-9]/ { passed = $4 } /SKIPPED +] [0-9]/ { skipped = $4 }
       END { print passed + 0 " tests passed, " skipped + 0 " skipped" }' kernels.out
}

step_fusion() {
  local shard pids=() status=0 each=$((rehearsal ? 1 : 8))
  for ((shard = 0; shard < jobs; shard++)); do
    bin/fusion cuda $((2 + shard * each)) $each &
    pids+=($!)
  done
  for shard in "${pids[@]}"; do wait "$shard" || status=$((status + 1)); done
  echo "$status of $jobs runs of $each programs failed"
  ((status == 0))
}

step_chain() {
  has_modules torch numpy ml_dtypes grpc google.protobuf || return
  if [[ $rehearsal ]]; then
    python3 tests/bench/fusion.py --rehearse
  else
    python3 tests/bench/fusion.py --device cuda:0 --rounds 3
  fi
}

step_requests() {
  has_modules torch || return
  python3 tests/bench/gpu_requests.py bin/resident_driver ${rehearsal:+--rehearse}
}

step_replay() {
  has_modules torch onnx numpy ml_dtypes grpc google.protobuf || return
  python3 tests/bench/gpu_replay.py ${rehearsal:+--rehearse}
}

step_sharing() {
  python3 tests/bench/sharing.py --device cuda:0 ${rehearsal:+--rehearse}
}

step_scaling() {
  python3 tests/bench/scaling.py --no-work-server bin/no_work_server ${rehearsal:+--rehearse}
}

step_bench() {
  has_modules torch || return
  # Python keeps the host's libraries, unless the module needs one that only the bundle has.
  if ldd lib/tensord/libtensord_cuda.so | grep 'not found' >/dev/null; then
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$PWD/lib
  fi
  python3 tests/bench/gpu.py ${rehearsal:+--rehearse}
}

# The backend checks every CUDA call itself, and some fail by design.
sanitize() {
  LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    compute-sanitizer --error-exitcode 1 --report-api-errors no --tool "$@" 2>&1
}

step_sanitize() {
  local trial pid pids=() status=0
  if ! command -v compute-sanitizer >/dev/null; then
    echo "there is no compute-sanitizer"
    return $SKIPPED
  fi
  if ! trial=$(sanitize memcheck libexec/conform --backend cuda:0 --only add/f32/tail); then
    echo "$trial"
    [[ $trial == *"Device not supported"* ]] || return 1
    echo "compute-sanitizer does not support this device"
    return $SKIPPED
  fi
  sanitize memcheck "libexec/$kernels" 'counts_*' &
  pids+=($!)
  sanitize memcheck libexec/conform --backend cuda:0 --sample "$((rehearsal ? 5 : 100))" &
  pids+=($!)
  for trial in racecheck synccheck; do
    sanitize $trial libexec/conform --backend cuda:0 --only={sum,argmax}/f32/{rows,columns} &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=$((status + 1)); done
  echo "$status of ${#pids[@]} runs of memcheck, racecheck and synccheck failed"
  ((status == 0))
}

step_numpy() {
  has_modules pytest numpy ml_dtypes mpmath grpc google.protobuf || return
  local more=()
  has_modules xdist >/dev/null && more+=(-p xdist.plugin -n "$jobs")
  [[ $rehearsal ]] && more+=(-k 'test_cases and relu')
  PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 TENSORD_TEST_DEVICE=cuda:0 \
    python3 -m pytest -q -p no:cacheprovider --tb=short "${more[@]}" tests/conform |
    tee numpy.out || return
  # Those tests skip themselves if their daemon leaves the GPU out.
  ! grep 'there is no cuda:0' numpy.out
}

has_modules() {
  local module
  for module; do
    python3 -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' \
      "$module" 2>/dev/null && continue
    echo "python3 has no $module"
    return $SKIPPED
  done
}

# CUDA's libraries may be in a toolkit, or among the wheels that came with PyTorch.
find_cuda_libraries() {
  local missing folder folders=("${CUDA_HOME:-/usr/local/cuda}/lib64" /opt/cuda/lib64)
  missing=$(ldd lib/tensord/libtensord_cuda.so |
    awk '/lib(cudart|nvrtc).*not found/ { print $1; exit }')
  [[ $missing ]] || return 0
  mapfile -t -O 2 folders < <(python3 -c 'import sys
for folder in sys.path: print(folder + "/nvidia/cu13/lib")')
  for folder in "${folders[@]}"; do
    [[ -f $folder/$missing ]] || continue
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
    return
  done
}

# The daemon gets the cuBLASLt and the cuDNN that PyTorch has, which belong together.
find_wheel_libraries() {
  local folder blas dnn
  while read -r folder; do
    blas=$folder/nvidia/cu13/lib/libcublasLt.so.13 dnn=$folder/nvidia/cudnn/lib/libcudnn.so.9
    [[ -f $blas && -f $dnn ]] || continue
    export TENSORD_CUBLASLT=${TENSORD_CUBLASLT:-$blas} TENSORD_CUDNN=${TENSORD_CUDNN:-$dnn}
    return
  done < <(python3 -c 'import sys; print(*sys.path, sep="\n")')
}

run_step() {
  local name=$1 began=$SECONDS limit=$((TOTAL_SECONDS - SECONDS)) log=$OUT/$1.log verdict summary
  ((limit < ${STEP_SECONDS:-allowed[$name]})) || limit=${STEP_SECONDS:-${allowed[$name]}}
  export limit
  : >"$log"
  # timeout ends the step's whole process group.
  ((limit > 0)) && timeout -k 3 "$limit" bash -uo pipefail -c "step_$name" >"$log" 2>&1 </dev/null &
  local step=$!
  [[ $name != models ]] || tail -n +1 -s 0.2 -f --pid=$step "$log"
  wait $step
  local status=$?
  summary=$(tail -n 1 "$log")
  case $status in
    0) verdict=passed ;;
    "$SKIPPED") verdict=SKIPPED ;;
    *) verdict=FAILED ;;
  esac
  ((limit > 0 && status != 124 && status != 137)) || summary="out of time"
  [[ $verdict != FAILED || $name == models ]] || tail -n 15 "$log" | cut -c -200
  printf '%-9s %-7s %3d s  %s\n' "$name" $verdict $((SECONDS - began)) "$summary" |
    tee -a "$OUT/summary.txt"
}

rehearsal=
[[ ${1:-} != --rehearse ]] || { rehearsal=1 && shift; }
(($#)) || set -- daemon conform kernels routines models fusion fuzz bench chain requests replay \
  sharing scaling sanitize numpy
for name; do
  [[ $name && ${allowed[$name]:-} ]] && continue
  echo "usage: run.sh [--rehearse] [STEP]..., where the steps are ${!allowed[*]}" >&2
  exit 2
done

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
archive=$here/tensord-gpu.tar.gz
[[ -f $archive ]] || archive=$here/../../build/bundle/tensord-gpu.tar.gz
[[ -f $archive ]] || { echo "There is no bundle; tests/gpu/pack.sh makes it." >&2 && exit 2; }
OUT=${OUT:-$(mktemp -d -t tensord-gpu-results.XXXXXX)}
mkdir -p "$OUT" && OUT=$(cd "$OUT" && pwd) && top=$(mktemp -d) || exit 2
trap 'rm -rf "$top"' EXIT
tar -C "$top" --no-same-owner -xzf "$archive" && cd "$top" || exit 2

unset TENSORD_CUDA_MODULE TENSORD_TOKEN TENSORD_CA
export TENSORD_BUILD=$top PYTHONPATH=$top/python${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
export TENSORD_TEST_KERNEL_CACHE=${TENSORD_TEST_KERNEL_CACHE:-$top/kernel-cache}
export PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
# Most of the time goes into compiling kernels, so there is a process for each core.
jobs=${JOBS:-$(nproc)}
((jobs <= 16)) || jobs=16
kernels=test_gpu_kernels
if [[ $rehearsal ]]; then
  kernels=test_cuda_kernels
  export TENSORD_CUDA_MODULE=$top/lib/tensord/libtensord_cuda_standin.so
  export TENSORD_STANDIN_CACHE=${TENSORD_STANDIN_CACHE:-$top/standin-cache}
fi
find_cuda_libraries
find_wheel_libraries
export jobs kernels rehearsal OUT SKIPPED
export -f has_modules with_daemon conform_in_shards count_cases sanitize "${@/#/step_}"

{
  nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader 2>/dev/null
  timeout 60 bin/conform --backend cuda:0 --only add/f32/tail
} 2>&1 | tee "$OUT/summary.txt"
if (($? == SKIPPED)); then exit $SKIPPED; fi

for name; do run_step "$name"; done
[[ $* != *bench* ]] || tail -n 100 "$OUT/bench.log"
[[ $* != *routines* ]] || sed -n '/^== the failures/,$p' "$OUT/routines.log" | cut -c -200
for name in chain requests replay sharing scaling; do
  [[ $* != *$name* ]] || tail -n 20 "$OUT/$name.log"
done
[[ ! $rehearsal ]] || echo "This was a rehearsal: no GPU ran anything." >>"$OUT/summary.txt"
echo "== after ${SECONDS} s, with the logs in $OUT"
cat "$OUT/summary.txt"
! grep -q FAILED "$OUT/summary.txt"
