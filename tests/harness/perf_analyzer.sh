#!/usr/bin/env bash
# Usage: perf_analyzer.sh VENV. Puts NVIDIA's perf_analyzer, from PyPI, in VENV/bin.
#
# Its own package needs glibc 2.38, and is an empty placeholder on an older system. There it comes
# from the last tritonclient that carried it, and needs Debian's libb64-0d.
set -euo pipefail
venv=$(realpath "$1")
program=$venv/bin/perf_analyzer
if [[ -x $program ]] || "$venv/bin/pip" install -q 'perf-analyzer>=2' 2>/dev/null; then exit; fi
folder=$venv/perf_analyzer
"$venv/bin/pip" install -q --no-deps --upgrade --target "$folder" tritonclient==2.51.0 \
  nvidia-cuda-runtime-cu12
[[ -x $folder/bin/perf_analyzer ]] || exit 0 # There is none for this processor.
printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
  "$folder/nvidia/cuda_runtime/lib" "$folder/bin/perf_analyzer" >"$program"
chmod +x "$program"
