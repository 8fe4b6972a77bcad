#!/usr/bin/env bash
# Usage: build_runtime_wheel.sh OUTPUT_FOLDER. Run it by `make runtime-wheel`.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python -m pip wheel --no-build-isolation --no-deps --wheel-dir "$work" \
  -C build-dir="$PWD/build-wheel/runtime" packaging/runtime
python -m wheel unpack --dest "$work/tree" "$work"/*.whl
tree=$(echo "$work"/tree/*)
patchelf --remove-rpath "$tree/lazuli_runtime/liblazuli_runtime.so"
packaging/copy_licenses.sh "$tree" eigen flatbuffers xxhash
cp LICENSE "$tree"/*.dist-info/licenses
python packaging/check_manylinux.py "$tree" manylinux_2_28
mkdir -p "$work/packed" "$1"
python -m wheel pack --dest-dir "$work/packed" "$tree"
python -m wheel tags --remove --platform-tag manylinux_2_28_x86_64 "$work"/packed/*.whl
mv "$work"/packed/*.whl "$1"
