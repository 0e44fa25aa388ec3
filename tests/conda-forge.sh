#!/bin/bash
# Makes an environment of conda-forge's packages, unless it has them: conda-forge.sh PREFIX PACKAGE...
set -euo pipefail
prefix=$1 wanted=${*:2}

mkdir -p "$(dirname "$prefix")"
exec 9>"$prefix.lock" # The tests and the lint may both ask.
flock 9
[[ $(cat "$prefix/packages" 2>/dev/null) != "$wanted" ]] || exit 0

for tool in micromamba mamba conda ''; do command -v "$tool" >/dev/null && break; done
if [[ -z $tool ]]; then
  echo "Put micromamba, mamba or conda on PATH, to fetch from conda-forge: $wanted" >&2
  exit 1
fi
rm -rf "$prefix"
"$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" >&2
echo "$wanted" >"$prefix/packages"
