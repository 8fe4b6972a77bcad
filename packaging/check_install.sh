#!/usr/bin/env bash
# Installs Lazuli by each route, in new environments outside the checkout, and runs the demo.
# Usage: check_install.sh PYTHON CONDA. Run it by `make install-check`.
set -euo pipefail
python=$1 conda=$2 checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export LAZULI_CACHE_DIR=$work/kernels LAZULI_STRICT=1

try() {
  "$1/bin/lazuli" demo --steps 8
  "$1/bin/lazuli-opt" --torch-to-tosa "$checkout/tests/export/windows.mlir" -o /dev/null
  test -f "$1/include/lazuli/backend.h"
  "$1/bin/lazuli" build "$checkout/tests/export/windows.mlir" -o "$work/windows.lazuli"
  "$1/bin/lazuli-run" "$work/windows.lazuli" --verify
}

echo "== The wheel, beside PyTorch from PyPI"
wheel=$(echo "$checkout"/dist/torch_lazuli-*-cp311-*.whl)
"$python" -m venv venv
venv/bin/pip install --quiet "$wheel[demo]"
try venv
rm -rf venv

echo "== The runtime's wheel, alone"
"$python" -m venv venv
venv/bin/pip install --quiet "$checkout"/dist/lazuli_runtime-*.whl
venv/bin/python -c "import lazuli_runtime; print(lazuli_runtime.load('windows.lazuli').signature)"
rm -rf venv

echo "== The last commit, from source"
"$conda" env create --quiet --yes --prefix "$work/env" --file "$checkout/environment.yml"
"$conda" run --prefix "$work/env" pip install --quiet "git+file://$checkout"
try env
echo "Each route works."
