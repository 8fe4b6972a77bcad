#!/usr/bin/env bash
# Installs the wheel beside one PyTorch from pip, in a new environment, and tests it there.
# Usage: test_release.sh PYTHON WHEEL TORCH [TEST ...]. Run it by `make test-releases`.
# TORCH is what pip is asked for, such as 'torch==2.16.*'. An empty WHEEL builds one for that PyTorch.
set -euo pipefail
python=$1 wheel=$2 torch=$3 checkout=$PWD
shift 3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export LAZULI_CACHE_DIR=$work/kernels

"$python" -m venv "$work/env"
bin=$work/env/bin
"$bin/pip" install --quiet "$torch"
before=$("$bin/pip" freeze --all)
if [[ -n $wheel ]]; then
  "$bin/pip" install --quiet "$wheel[demo]"
else
  make install PYTHON="$bin/python"
fi
if grep -vxF "$("$bin/pip" freeze --all)" <<< "$before"; then
  echo "Installing Lazuli has changed these." >&2
  exit 1
fi
"$bin/lazuli" --version
LAZULI_STRICT=1 "$bin/lazuli" demo --steps 4

"$bin/pip" install --quiet "$(grep '^torch==' <<< "$before")" torchvision pytest pytest-xdist
cd "$checkout"
PATH=$bin:$PATH "$bin/python" -m pytest --numprocesses "${JOBS:-auto}" -p no:cacheprovider "$@"
