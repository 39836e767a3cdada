#!/usr/bin/env bash
# ./run.sh                 set up .venv, build the example datasets, show what was written
# ./run.sh test [ARGS]     set up, then lint, types, import layering and tests (ARGS go to pytest)
# ./run.sh bench [ARGS]    the benchmarks, beside their peers
# ./run.sh ANYTHING ELSE   set up, then: shardwright ANYTHING ELSE
#
# PYTHON names the interpreter that makes .venv.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
bin=$root/.venv/bin

fail() {
  printf 'run.sh: %s\n' "$*" >&2
  exit 2
}

find_python() {
  local candidates=(python3.11 python3 python) candidate version found=""
  [ -z "${PYTHON:-}" ] || candidates=("$PYTHON")
  for candidate in "${candidates[@]}"; do
    version=$("$candidate" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null) || continue
    if [ "$version" = 3.11 ]; then
      echo "$candidate"
      return
    fi
    found=${found:-"$candidate is Python $version"}
  done
  fail "the pinned packages need Python 3.11, but ${found:-none was found}." \
    "Install Python 3.11, or name it: PYTHON=/path/to/python3.11 ./run.sh"
}

set_up() {
  local python stamp
  stamp=$({ echo "$root"; cat "$root/requirements.txt" "$root/setup.py"; } | cksum)
  if [ -x "$bin/python" ] && [ "$(cat "$root/.venv/stamp" 2>/dev/null)" = "$stamp" ]; then
    return
  fi
  python=$(find_python)
  echo "Setting up $root/.venv. The first time takes a few minutes." >&2
  "$python" -m venv "$root/.venv" ||
    fail "$python cannot make a virtual environment. On Debian or Ubuntu, install python3.11-venv."
  # Compiled bytecode cuts the import of Beam to a third.
  local install=("$bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --compile)
  "${install[@]}" --requirement "$root/requirements.txt" >&2
  "${install[@]}" --no-build-isolation --editable "$root" >&2
  echo "$stamp" >"$root/.venv/stamp"
}

set_up
export NO_GCE_CHECK=true # Keeps Google's client library from probing for a metadata server.

if [ $# -eq 0 ]; then
  cd "$root"
  "$bin/python" configs/make_sample_data.py
  for config in configs/*.yaml; do
    printf '\n$ shardwright build %s\n' "$config"
    "$bin/shardwright" build "$config" --force
  done
elif [ "$1" = test ]; then
  cd "$root"
  "$bin/ruff" check .
  "$bin/ruff" format --check .
  "$bin/mypy"
  "$bin/lint-imports"
  exec "$bin/pytest" --numprocesses 2 --dist loadgroup "${@:2}"
elif [ "$1" = bench ]; then
  cd "$root"
  exec "$bin/python" -m benchmarks "${@:2}"
else
  exec "$bin/shardwright" "$@"
fi
