#!/usr/bin/env bash
# Usage: build_wheel.sh PYTHON OUTPUT_FOLDER [RELEASE ...]. Run it by `make wheel` or `make install`.
# With ONLY_THE_PACKAGE=1 it leaves out the native commands and the C libraries.
# The wheel has an extension for each release of PyTorch, or else for the one that PYTHON has.
set -euo pipefail
python=$1 output=$2
shift 2
prefix=$(python -c "import sys; print(sys.prefix)")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The first of a release, since a later patch may have more symbols. Any Python's wheel serves.
folders=""
for release in "$@"; do
  folder=$PWD/build-wheel/pytorch/$release
  if [[ ! -d $folder ]]; then
    python -m pip download --quiet --no-deps --no-cache-dir --dest "$work/$release" "torch==$release.0"
    mkdir -p "$folder.part"
    unzip -qo "$work/$release"/torch-*.whl -d "$folder.part" torch/version.py 'torch/include/*' \
      torch/lib/lib{c10,torch_cpu,torch_python}.so
    mv "$folder.part" "$folder"
    rm -r "${work:?}/$release"
  fi
  folders+=${folders:+:}$folder/torch
done

python -m pip --python "$python" wheel --no-deps --wheel-dir "$work" -C build-dir=build-wheel \
  -C cmake.define.LAZULI_PYTORCH_FOLDERS="$folders" .
python -m wheel unpack --dest "$work/tree" "$work"/*.whl
tree=$(echo "$work"/tree/*)
cd "$tree/lazuli"

# They get names of their own, so that no other package's copy can take their place.
libraries=(libdnnl.so.3 libstdc++.so.6 libzstd.so.1)
for library in "${libraries[@]}"; do
  strip -o "lazuli-$library" "$prefix/lib/$library"
  patchelf --set-soname "lazuli-$library" --remove-rpath "lazuli-$library"
done
for file in torch-*/_C.*.so liblazuli.so lazuli-libdnnl.so.3; do
  for library in "${libraries[@]}"; do
    patchelf --replace-needed "$library" "lazuli-$library" "$file"
  done
  # PyTorch's C++ library comes first. Ours supplies only the few functions that an old one lacks.
  patchelf --add-needed libstdc++.so.6 "$file"
  patchelf --set-rpath "\$ORIGIN$([[ $file != torch-* ]] || echo /..)" "$file"
done
patchelf --remove-rpath "$tree"/*.data/scripts/* "$tree"/*.data/data/lib/*.so

cd - > /dev/null
[[ -z ${ONLY_THE_PACKAGE-} ]] || rm -r "$tree"/*.data
packaging/copy_licenses.sh "$tree" eigen flatbuffers llvmdev mlir nlohmann_json onednn pybind11 xxhash zstd
python packaging/check_manylinux.py "$tree" manylinux_2_28
mkdir "$work/packed"
python -m wheel pack --dest-dir "$work/packed" "$tree"
python -m wheel tags --remove --platform-tag manylinux_2_28_x86_64 "$work"/packed/*.whl

# PyPI takes no file of more than 100 MB, and a borrowed machine less. A wheel for one's own use may
# have any size.
megabytes=$((${ONLY_THE_PACKAGE:-0} ? 60 : 100))
if (($# > 0 && $(stat -c %s "$work"/packed/*.whl) >= megabytes * 1000000)); then
  echo "The wheel is not under $megabytes MB." >&2
  exit 1
fi
mkdir -p "$output"
mv "$work"/packed/*.whl "$output"
