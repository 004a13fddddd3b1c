#!/usr/bin/env bash
# Builds the release, then runs it outside the checkout: from the .deb, and from "go install" in a clone.
# It also runs the commands of the guides that the .deb contains.
set -euo pipefail
cd "$(dirname "$0")/.."
temp_directory=$(mktemp -d)
trap 'chmod -R u+w "$temp_directory"; rm -rf "$temp_directory"' EXIT

git clone -q "file://$PWD" "$temp_directory/clone"
cd "$temp_directory/clone"
goreleaser release --snapshot --clean >"$temp_directory/log" 2>&1 || { cat "$temp_directory/log"; exit 1; }
ls dist/*.{tar.gz,zip,deb}
dpkg-deb -x dist/*_"$(dpkg --print-architecture)".deb "$temp_directory/deb"
test -s "$temp_directory/deb/usr/share/man/man1/snapfreeze.1.gz"
GOBIN=$temp_directory/installed go install .

cd "$temp_directory"
for program in deb/usr/bin/snapfreeze installed/snapfreeze; do
  cp -R clone/testdata/sample-task task
  "$program" --version
  "$program" verify task --digest "$("$program" freeze task)"
  "$program" remove task
done

manual=$temp_directory/deb/usr/share/doc/snapfreeze
clone/scripts/check-links.py "$manual"
printf '[user]\nname = sample\nemail = sample@example.invalid\n' >gitconfig
guides=(freezing auditing hooks-and-ci)
if unshare -Urm true && bwrap --unshare-all --ro-bind / / true; then
  guides+=(harnesses)
else
  echo "skipped: docs/harnesses.md needs bubblewrap and user namespaces"
fi
for guide in "${guides[@]}"; do
  mkdir "$guide"
  awk '/^```/ { inside = /sh$/; next } inside' "$manual/docs/$guide.md" >"$guide.sh"
  env -C "$guide" PATH="$temp_directory/deb/usr/bin:$PATH" GIT_CONFIG_GLOBAL="$temp_directory/gitconfig" examples="$manual/examples" \
    sh -e "../$guide.sh"
done
