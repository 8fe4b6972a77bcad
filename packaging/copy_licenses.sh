#!/usr/bin/env bash
# Usage: copy_licenses.sh UNPACKED_WHEEL PACKAGE ...
# Gives a wheel the licences of the C++ library, and of the conda packages whose code it carries.
set -euo pipefail
licenses=$(echo "$1"/*.dist-info)/licenses
shift
prefix=$(python -c "import sys; print(sys.prefix)")
mkdir -p "$licenses"
for package in "$@"; do
  unpacked=$(python -c "import json, sys; print(json.load(sys.stdin)['extracted_package_dir'])" \
    < "$prefix/conda-meta/$package"-[0-9]*.json)
  cp -r "$unpacked/info/licenses" "$licenses/$package"
done
cp -r "$prefix/share/licenses/libstdc++" "$licenses"
