#!/usr/bin/env bash
# Builds dist/*.whl. MLIR and LLVM are linked in. The shared libraries get names of their own, so
# that no other package's copy can take their place. Run it by `make wheel`.
set -euo pipefail
prefix=$(python -c "import sys; print(sys.prefix)")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python -m pip wheel --no-build-isolation --no-deps --wheel-dir "$work" .
python -m wheel unpack --dest "$work/tree" "$work"/*.whl
tree=$(echo "$work"/tree/*)
cd "$tree/lazuli"

libraries=(libdnnl.so.3 libzstd.so.1 libstdc++.so.6)
for library in "${libraries[@]}"; do
  strip -o "lazuli-$library" "$prefix/lib/$library"
  patchelf --set-soname "lazuli-$library" "lazuli-$library"
done
for file in _C.*.so lazuli-libdnnl.so.3; do
  for library in "${libraries[@]}"; do
    patchelf --replace-needed "$library" "lazuli-$library" "$file"
  done
  # PyTorch's C++ library comes first. Ours supplies only the few functions that an old one lacks.
  patchelf --add-needed libstdc++.so.6 "$file"
  patchelf --set-rpath '$ORIGIN' "$file"
done
patchelf --remove-rpath "$tree"/*.data/scripts/lazuli-opt

licenses=$(echo "$tree"/*.dist-info)/licenses
for package in llvmdev mlir onednn pybind11 xxhash zstd; do
  unpacked=$(python -c "import json, sys; print(json.load(sys.stdin)['extracted_package_dir'])" \
    < "$prefix/conda-meta/$package"-[0-9]*.json)
  cp -r "$unpacked/info/licenses" "$licenses/$package"
done
cp -r "$prefix/share/licenses/libstdc++" "$licenses"

cd - > /dev/null
mkdir -p dist
rm -f dist/torch_lazuli-*.whl
python -m wheel pack --dest-dir dist "$tree"
