#!/usr/bin/env bash
# Runs `make gpu-check` on XLA's plug-in for the CPU, from a copy of the files that would travel.
# Usage: rehearse_gpu_check.sh PYTHON [OPTION ...]. Run it by `make gpu-rehearsal`.
set -euo pipefail
python=$1 environment=$PWD/build-wheel/gpu-rehearsal
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [[ ! -e $environment/installed ]]; then
  "$python" -m venv --clear "$environment"
  "$environment/bin/pip" install --quiet --no-compile 'torch==2.11.*' torchvision transformers \
    safetensors matplotlib pytest pytest-xdist xla-cpu-pjrt
  touch "$environment/installed"
fi

{ git ls-files --cached --others --exclude-standard; ls build/gpu-bundle/*.whl; } |
  xargs --delimiter='\n' cp --parents --target-directory="$work"
if (($(du --summarize --bytes "$work" | cut -f1) > 64 << 20)); then
  echo "The files that would travel are over 64 MiB." >&2
  exit 1
fi
PATH=${PATH#*:} make -C "$work" gpu-check PYTHON="$environment/bin/python" \
  OPTIONS="--backend xla_cpu --seconds 3600 $*"
