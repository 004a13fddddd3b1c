#!/usr/bin/env bash
# Writes the man page and the shells' completion scripts into DIR, for the packages.
set -euo pipefail
dir=${1:?usage: scripts/manuals.sh DIR}
mkdir -p "$dir"
go run . man | gzip -9n >"$dir/snapfreeze.1.gz"
for shell in bash zsh fish; do
  go run . completion "$shell" >"$dir/snapfreeze.$shell"
done
