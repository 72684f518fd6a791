#!/usr/bin/env bash
# Builds stapes outside the clone, with no network, and runs gpu.py with these arguments.
# Needs a C++ compiler, CMake, Ninja, and in $PYTHON (default: python3) nanobind, NumPy, psutil, tiktoken and PyTorch.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=$("${PYTHON:-python3}" -c "import sys; print(sys.executable)")
work=${STAPES_BENCHMARKS_CACHE:-$HOME/.cache/stapes-benchmarks}/gpu

cmake -S "$root" -B "$work/build" -G Ninja -DCMAKE_BUILD_TYPE=Release --log-level=WARNING \
  -DPython_EXECUTABLE="$python" -Dnanobind_DIR="$("$python" -m nanobind --cmake_dir)"
cmake --build "$work/build"
rm -rf "$work/site" && mkdir "$work/site" && cp -R "$root/src/stapes" "$work/site"
cmake --install "$work/build" --prefix "$work/site"

PYTHONPATH=$work/site STAPES_CACHE=$work/cache PYTHONUNBUFFERED=1 exec "$python" "$root/benchmarks/gpu.py" "$@"
