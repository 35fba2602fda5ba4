#!/usr/bin/env bash
# Builds the sdist and a repaired wheel in dist/, and installs each, and the last commit, outside
# the checkout. Linux only.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" -m venv builder
builder/bin/pip install --quiet build auditwheel patchelf
builder/bin/python -m build --outdir built "$root" >build.log 2>&1 || { cat build.log; exit 1; }
rm -rf "$root/dist"
PATH="$work/builder/bin:$PATH" auditwheel repair --wheel-dir "$root/dist" built/*.whl
cp built/*.tar.gz "$root/dist"
builder/bin/python -m zipfile --list "$root"/dist/*.whl | grep 'dpfm.libs/lib.*omp'

"${PYTHON:-python3}" -m venv clean
for source in "$root"/dist/*.whl "$root"/dist/*.tar.gz "git+file://$root"; do
  clean/bin/pip install --quiet "$source"
  clean/bin/python "$root/tools/check_install.py"
  clean/bin/pip uninstall --quiet --yes dpfm
done
