# Finds a CUDA toolkit for the tests, which need one but no GPU. Source this, and then:
#
#   cmake -DTD_CUDA_ROOT="$(find_cuda)" ...
# shellcheck shell=bash

# Succeeds if the folder has all that kernels/cuda/find.cmake asks for.
is_usable_cuda() {
  local root=$1 version name
  [[ -f $root/include/cuda_runtime_api.h && -f $root/include/nvrtc.h &&
    -f $root/include/crt/host_defines.h ]] || return 1
  version=$(awk '$1 == "#define" && $2 == "CUDART_VERSION" { print $3 + 0 }' \
    "$root/include/cuda_runtime_api.h")
  ((version >= 12080)) || return 1
  for name in cudart nvrtc; do
    name=lib$name.so.$((version / 1000))
    [[ -f $root/lib64/$name || -f $root/lib/$name ]] || return 1
  done
}

# Prints the root of the installed toolkit, or else of NVIDIA's Python wheels, which it installs
# under build/tools once. Arguments replace the usual places of an installed toolkit.
find_cuda() {
  local root wheels
  (($#)) || set -- "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /opt/cuda
  wheels=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/build/tools/cuda
  for root in "$@" "$wheels/nvidia/cu13"; do
    if [[ $root ]] && is_usable_cuda "$root"; then
      echo "$root"
      return
    fi
  done

  echo "There is no CUDA toolkit of 12.8 or later, so NVIDIA's wheels go to $wheels" >&2
  # Installed aside, so that an interrupted run leaves nothing that looks whole.
  rm -rf "$wheels" "$wheels.new"
  python3 -m pip install -q --disable-pip-version-check --no-deps --only-binary :all: \
    --target "$wheels.new" nvidia-cuda-runtime==13.0.96 nvidia-cuda-nvrtc==13.0.88 \
    nvidia-cuda-crt==13.0.88 >&2 && mv "$wheels.new" "$wheels" && echo "$root"
}
