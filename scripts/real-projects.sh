#!/usr/bin/env bash
# Runs four real projects through capture and three rounds of reset, edit, build and test.
# Every round must start from the same state and give the same result.
#
# usage: scripts/real-projects.sh WORKDIR [STAGE_FLAG]      (STAGE_FLAG is --exact by default)
#
# It needs snapfreeze on PATH, bubblewrap, gcc, make, npm, python3-venv and python3-pytest.
# The first run downloads Debian's sources and npm packages into WORKDIR/sources, which any user can then use.
set -euo pipefail
mkdir -p "$1" && cd "$1"
reset=${2:---exact}
sources=$PWD/sources

download_debian_source() { # PACKAGE DIR
  mkdir -p apt/lists/partial apt/sources "$2"
  sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >apt/sources/debian.sources
  local apt=(apt-get -qq -o "Dir::Etc::SourceParts=$PWD/apt/sources" -o Dir::Etc::SourceList=/dev/null
    -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  (cd apt && "${apt[@]}" source --download-only "$1")
  tar -xf apt/"$1"_*.orig.tar.?z -C "$2" --strip-components 1 --no-same-owner
}

download_sources() {
  mkdir -p sources && cd sources
  download_debian_source hello hello
  download_debian_source lua5.4 lua
  make -sC lua linux >/dev/null 2>&1
  download_debian_source toolz python
  /usr/bin/python3 -m venv --without-pip --system-site-packages python/.venv
  mkdir -p npm/src && cd npm
  echo '{"type": "module"}' >package.json
  echo '{"compilerOptions": {"composite": true, "outDir": "dist", "module": "nodenext", "types": []}, "files": ["src/sum.ts"]}' >tsconfig.json
  echo 'export const sum = (a: number, b: number): number => a + b' >src/sum.ts
  echo 'import {expect, test} from "vitest"; import {sum} from "./sum"; test("sum", () => expect(sum(2, 3)).toBe(5))' >src/sum.test.ts
  npm install --silent --no-audit --no-fund vitest@3 vite@7 typescript@5
  npx tsc -b
  touch ../fetched
}
[[ -e sources/fetched ]] || (download_sources)

run_dir=$(mktemp -d -p "$PWD" run.XXXXXX)
cd "$run_dir"

run_in_sandbox() {
  bwrap --unshare-all --ro-bind /usr /usr --ro-bind /etc /etc --dev /dev --proc /proc --tmpfs /tmp \
    --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
    --clearenv --setenv PATH /usr/bin --setenv HOME /tmp --bind "$run_dir/ws" /work --chdir /work bash -euo pipefail -c "$1"
}

test_project() { # NAME RUN CAPTURE_FLAG...
  local snapshot round
  snapshot=$(snapfreeze capture -q "$sources/$1" --store store "${@:3}")
  for round in 1 2 3; do
    snapfreeze stage -q "$snapshot" ws "$reset" >/dev/null
    find ws -printf '%p %y %m %U:%G %T@ %l\n' | sort >"state.$round"
    snapfreeze digest -q ws >>"state.$round"
    run_in_sandbox "$2" >"result.$round"
    cmp state.1 "state.$round"
    cmp result.1 "result.$round"
  done
  snapfreeze unstage -q ws
  snapfreeze remove -q "$snapshot"
  echo "$1: three equal rounds: $(tr '\n' ' ' <result.1)"
}

test_project hello 'sed -i "s/Hello, world!/Edited!/" src/hello.c; { ./configure && make -j2; } >/dev/null; ./hello'
test_project lua 'make -qC src all && echo "up to date"; echo >> src/lua.c; make -C src SYSLIBS="-ldl" | grep -c ^gcc; src/lua -e "print(6 * 7)"
  touch -d 2040-01-01 src/lua.o'
# shellcheck disable=SC2016 # The sandbox's shell expands these.
test_project python 'tests() { .venv/bin/python -m pytest -q toolz/tests/test_recipes.py | tail -n1 | sed "s/ in .*//"; }
  tests; sed -i "s/return frequencies(map(key, seq))/return None/" toolz/recipes.py; tests || true' \
  --dependency .venv --allow-target /usr/bin/python3
test_project npm 'npx tsc -b --dry | grep -o "is up to date"; npx vitest run >/dev/null && echo passed; sed -i "s/a + b/a - b/" src/sum.ts
  npx tsc -b; grep -o "a - b" dist/src/sum.js; npx vitest run >/dev/null 2>&1 || echo failed' --dependency node_modules
cd .. && rm -r "$run_dir"
