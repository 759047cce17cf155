#!/usr/bin/env bash
# Installs the peers, builds, runs the benchmarks, and rewrites the tables and plots of
# docs/performance.md. Its arguments are those of run.py. It wants a quiet machine.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
source deploy/packages.sh

work=build/bench
install_packages "${BUILD_PACKAGES[@]}" libcmocka-dev python3-venv libb64-0d
for venv in "$work"/{venv,triton}; do
  [[ -x $venv/bin/pip ]] || PATH=/usr/bin:$PATH python3 -m venv "$venv"
done
export PATH=$PWD/$work/venv/bin:$PATH
pip install -q -r tests/requirements.txt -r tests/bench/requirements.txt ./client/python
tests/harness/perf_analyzer.sh "$work/venv"
"$work/triton/bin/pip" install -q nvidia-pytriton onnxruntime
for model in minilm resnet18 distilgpt2; do
  [[ -f $work/models/$model/1/model.onnx ]] || python tests/models/export.py "$work/models" $model
done
cmake -S . -B build -DTD_TESTS=ON --log-level=NOTICE
cmake --build build --parallel "$(nproc)" >/dev/null
exec python tests/bench/run.py "$@"
