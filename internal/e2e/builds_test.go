//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// buildTool is a project whose program prints the values in its two sources.
type buildTool struct {
	programs []string
	// files uses testkit.CreateTree's notation. sources maps each source path to the format string of its content.
	files   []string
	sources map[string]string
	// command builds in the directory $BUILD, and prints the program's output.
	command string
}

var buildTools = map[string]buildTool{
	"make": {
		[]string{"make"},
		[]string{"Makefile=$(BUILD)/out: $(BUILD)/a.o $(BUILD)/b.o\n\tcat $^ > $@\n$(BUILD)/%.o: %.src\n\tcp $< $@\n"},
		map[string]string{"a.src": "%s", "b.src": "%s"},
		`mkdir -p "$BUILD"; make -s; cat "$BUILD/out"`,
	},
	"ninja": {
		[]string{"ninja"},
		[]string{"rules.ninja=rule cat\n command = cat $in > $out\nbuild a.o: cat $s/a.src\nbuild b.o: cat $s/b.src\nbuild out: cat a.o b.o\n"},
		map[string]string{"a.src": "%s", "b.src": "%s"},
		`mkdir -p "$BUILD"; (echo "s = $PWD"; cat rules.ninja) > "$BUILD/build.ninja"; ninja --quiet -C "$BUILD" >&2; cat "$BUILD/out"`,
	},
	"cargo": {
		[]string{"cargo"},
		[]string{
			"Cargo.toml=[package]\nname = \"task\"\nversion = \"0.1.0\"\n",
			"src/main.rs=mod a; mod b; fn main() { print!(\"{}{}\", a::V, b::V) }",
		},
		map[string]string{"src/a.rs": `pub const V: &str = "%s";`, "src/b.rs": `pub const V: &str = "%s";`},
		`CARGO_TARGET_DIR=$BUILD CARGO_INCREMENTAL=0 cargo run -q --offline`,
	},
	"go": {
		[]string{"go"},
		[]string{"go.mod=module task\ngo 1.21\n", "main.go=package main\nfunc main() { print(a, b) }\n"},
		map[string]string{"a.go": "package main\nconst a = %q\n", "b.go": "package main\nconst b = %q\n"},
		`go build -buildvcs=false -o "$BUILD/out" .; "$BUILD/out" 2>&1`,
	},
	"python": {
		[]string{"python3"},
		nil,
		map[string]string{"a.py": "v = %q", "b.py": "v = %q"},
		`python3 -S -X pycache_prefix="$BUILD" -c 'import a, b; print(a.v + b.v)'`,
	},
}

// TestGradedBuildEqualsCleanBuild uses real build tools as the oracle. All values have the same length,
// so a size check cannot detect an edit.
func TestGradedBuildEqualsCleanBuild(t *testing.T) {
	t.Parallel()
	for name, tool := range buildTools {
		for _, location := range []string{"inside", "outside", "prebuilt"} {
			for _, kind := range []string{"copy", "overlay", "tar"} {
				t.Run(name+"/"+location+"/"+kind, func(t *testing.T) {
					t.Parallel()
					if name != "make" || kind != "copy" && location != "outside" {
						testkit.RequireSlowTests(t)
					}
					requirePrograms(t, tool.programs...)
					if kind == "overlay" && os.Getenv(isolatedVariable) == "" {
						t.Skip("skipped: needs mounts")
					}
					g := &gradeTest{fixture: newFixture(t), tool: tool, kind: kind}
					g.prepareTask(location)
					for round := range testkit.GetRoundCount(4, 30) {
						g.runRound(testkit.NewRandom(round))
					}
				})
			}
		}
	}
}

type gradeTest struct {
	fixture
	tool                 buildTool
	kind, task, buildDir string
}

const originalValue = "0"

func (g *gradeTest) prepareTask(location string) {
	g.buildDir = g.getPath("ws/build")
	if location == "outside" {
		g.buildDir = g.getPath("build")
	}
	g.createTree("src", append(g.tool.files, ".gitignore=/build\n/Cargo.lock\n")...)
	for source := range g.tool.sources {
		g.writeSource("src", source, originalValue)
	}
	g.task = g.run(0, "capture", "src", "--store", "st")
	g.Cleanup(func() { _ = unix.Unmount(g.getPath("ws"), unix.MNT_DETACH) })
	if location == "prebuilt" {
		g.run(0, "stage", g.task, "ws", "--exact")
		g.buildProject()
		g.task = g.run(0, "capture", "ws", "--changes-from", g.task, "--preserve-mtime", "--allow-target", "/**", "--store", "st")
	}
}

func (g *gradeTest) writeSource(dir, source, value string) {
	require.NoError(g, os.WriteFile(g.getPath(dir+"/"+source), fmt.Appendf(nil, g.tool.sources[source], value), 0o644))
}

// buildProject builds the project, and returns the program's output. It uses the real home directory if that is writable,
// because rustup and Go store their toolchains and caches there.
func (g *gradeTest) buildProject() string {
	home := os.Getenv("HOME")
	if unix.Access(home, unix.W_OK) != nil {
		home = g.getPath("home")
	}
	return g.runShell(`export HOME="$1" BUILD="$2"; cd ws; `+g.tool.command, home, g.buildDir)
}

// stageSnapshot stages snapshot at the fixed path ws, as a sandbox would.
func (g *gradeTest) stageSnapshot(snapshot string) {
	switch g.kind {
	case "tar":
		g.removeTrees("ws")
		g.run(0, "pack", snapshot, "--workspace", "--prefix", "ws", "-o", "ws.tar")
		g.runShell("tar -xf ws.tar")
	case "overlay":
		g.run(0, "stage", snapshot, "ws", "--overlay")
	default:
		g.run(0, "stage", snapshot, "ws", "--exact")
	}
}

func (g *gradeTest) runRound(random *rand.Rand) {
	g.stageSnapshot(g.task)
	sources := slices.Sorted(maps.Keys(g.tool.sources))
	values, history := []string{originalValue, originalValue}, ""
	for range 1 + random.IntN(6) {
		index, value := random.IntN(len(sources)), testkit.ChooseElement(random, "build", "build", originalValue, "1", "2")
		history += fmt.Sprint(" ", sources[index], "=", value)
		if value == "build" {
			g.buildProject()
		} else {
			values[index] = value
			g.writeSource("ws", sources[index], value)
		}
	}
	if random.IntN(4) > 0 { // In 3 of 4 rounds the last edit is not built, so the build outputs are stale.
		index := random.IntN(len(sources))
		values[index] = strconv.Itoa(3 + random.IntN(7))
		history += fmt.Sprint(" ", sources[index], "=", values[index])
		g.writeSource("ws", sources[index], values[index])
	}
	args := []string{"capture", "ws"}
	if g.kind == "tar" {
		g.runShell("tar -cf run.tar ws")
		args = []string{"capture", "--archive", "run.tar", "--strip-components", "1"}
	}
	args = append(args, "--changes-from", g.task, "--store", "st", "--gitignore="+testkit.ChooseElement(random, "true", "false"))
	g.stageSnapshot(g.run(0, args...))
	require.Equal(g, strings.Join(values, ""), g.buildProject(), "after%s and %q", history, args)
}

func TestPrebuiltCMakeTaskBuildsNothing(t *testing.T) {
	t.Parallel()
	testkit.RequireSlowTests(t)
	requirePrograms(t, "cmake", "ninja", "make", "cc")
	for _, generator := range []string{"Ninja", "Unix Makefiles"} {
		p := newFixture(t)
		p.createTree("src", ".gitignore=/build\n", "edited.c=int f(void) { return 0; }", "main.c=int f(void); int main(void) { return f(); }",
			"CMakeLists.txt=cmake_minimum_required(VERSION 3.10)\nproject(task C)\nadd_executable(task main.c edited.c)\n")
		task := p.run(0, "capture", "src", "--store", "st")
		p.run(0, "stage", task, "ws", "--exact")
		p.runShell(`cmake -G "$1" -S ws -B ws/build; cmake --build ws/build`, generator)
		task = p.run(0, "capture", "ws", "--changes-from", task, "--preserve-mtime", "--store", "st")

		p.run(0, "unstage", "ws")
		p.run(0, "stage", task, "ws", "--exact")
		require.NotRegexp(t, "Building|Linking|Configuring", p.runShell("cmake --build ws/build"))

		p.createTree("ws", "edited.c=int f(void) { return 7; }")
		p.run(0, "stage", p.run(0, "capture", "ws", "--changes-from", task, "--gitignore", "--store", "st"), "ws", "--exact")
		output := p.runShell("cmake --build ws/build")
		require.Contains(t, output, "edited.c.o")
		require.NotRegexp(t, `main\.c\.o|Configuring`, output)
		p.expectExit(7, p.getPath("ws/build/task"))
	}
}
