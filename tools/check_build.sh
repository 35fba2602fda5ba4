#!/usr/bin/env bash
# Builds a copy of the package in a new environment, and runs tests against it.
#   PYTHON    the interpreter          CC, CXX   the compilers
#   OLDEST=1  the oldest dependencies that pyproject.toml allows
#   EMULATOR  a command to run Python under, such as "qemu-x86_64 -cpu Nehalem"
# The arguments go to pytest.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source"
git -C "$root" ls-files -z | tar -C "$root" --null -T - -c | tar -C "$work/source" -x
cd "$work/source"

"${PYTHON:-python3}" -m venv "$work/venv"
python="$work/venv/bin/python"
"$python" - >"$work/requirements.txt" <<'END'
import os, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
extras = [project["optional-dependencies"][name] for name in ("anndata", "dask", "effects", "embed", "plot", "tables", "text")]
for requirement in sum(extras, project["dependencies"]):
    print(f"{requirement.replace('>=', '==')}.*" if os.environ.get("OLDEST") else requirement)
END
"$python" -m pip install --quiet --requirement "$work/requirements.txt" hypothesis onnx pytest .
${EMULATOR:-} "$python" -m dpfm --version
${EMULATOR:-} "$python" -m pytest "$@"
