#!/usr/bin/env bash
# Cross-compiles a copy of the package for arm64, and runs tests against it under qemu-user.
# It needs Debian's g++-aarch64-linux-gnu, mmdebstrap and qemu-user. The arguments go to pytest;
# a test cannot start another Python there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source"
git -C "$root" ls-files -z | tar -C "$root" --null -T - -c | tar -C "$work/source" -x
cd "$work/source"

# The host's own release, whose libraries match the cross compiler's.
system="$work/system"
mmdebstrap --quiet --mode=chrootless --variant=extract --architectures=arm64 \
  --include=python3,libpython3-dev,libgomp1,libstdc++6 \
  "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$system"
python() { # a plain processor: the default one has SVE, which NumPy would use and qemu is slow at
  PYTHONPATH="$work/site" qemu-aarch64 -cpu cortex-a72 -L "$system" "$system/usr/bin/python3" "$@"
}

python - >"$work/requirements.txt" <<'END'
import tomllib
settings = tomllib.load(open("pyproject.toml", "rb"))
print(*settings["build-system"]["requires"], *settings["project"]["dependencies"], sep="\n")
END
"${PYTHON:-python3}" -m pip install --quiet --target "$work/site" --only-binary :all: \
  --python-version "$(python -c 'import platform; print(platform.python_version())')" \
  --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
  --requirement "$work/requirements.txt" hypothesis pytest

CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ CPPFLAGS="-idirafter $system/usr/include" \
  python setup.py --quiet build_ext --inplace
python -m pytest "$@"
