#!/usr/bin/env bash
# Runs the seeded tests at full length, then each fuzzer, and prints their counts.
# usage: scripts/long-runs.sh [SECONDS_PER_FUZZER]      SNAPFREEZE_SEED=N selects another seed.
set -euo pipefail
cd "$(dirname "$0")/.."

run_long() { SNAPFREEZE_LONG=1 go test -count=1 -timeout=0 -v "$1" | grep -avE '^=== '; }
run_long './...'

for package in $(go list ./...); do
  for fuzzer in $(go test -list '^Fuzz' "$package" | grep '^Fuzz'); do
    echo "$fuzzer"
    go test -run '^$' -fuzz "^$fuzzer\$" -fuzztime "${1:-60}s" -fuzzminimizetime 1s "$package" | tail -n 12 | grep -v '^fuzz: .*baseline' | tail -n 8
  done
done
