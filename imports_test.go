package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const modulePrefix = "github.com/snapfreeze/snapfreeze/"

// layers lists every package, highest layer first. A package may import its own layer and those below it.
var layers = [][]string{
	{".", "internal/e2e", "internal/testkit", "internal/git/gittest"},
	{"internal/cli", "internal/cli/report"},
	{"audit", "digest", "display", "freeze", "hook", "store", "suite", "workspace"},
	{"internal/suitetask"},
	{"internal/snapshot/capture", "internal/workspace/stage"},
	{"internal/changeset"},
	{"internal/workspace/overlay", "internal/workspace/pack"},
	{"internal/snapshot/store", "internal/git/gitinit"},
	{"internal/snapshot"},
	{"internal/workspace/state"},
	{
		"internal/check/scan", "internal/git/checkout", "internal/git/gitobject", "internal/git/ignore", "internal/git/patch",
		"internal/format/checksums", "internal/format/exportfile", "internal/format/lockfile", "internal/format/manifest",
		"internal/format/suitefile", "internal/format/taskfile",
	},
	{"internal/fs/copier", "internal/fs/disk", "internal/source", "internal/source/archive", "internal/source/git"},
	// These packages do no I/O, so they are below the filesystem packages.
	{"internal/check/rules", "internal/changeset/compare"},
	{"policy", "internal/base/content"},
	{"internal/base/model"},
	{"tree"},
	{
		"internal/base/pool", "internal/base/relpath", "internal/base/stream", "internal/base/sys", "internal/base/text",
		"internal/base/tomlfile", "internal/base/usage",
	},
}

// listImports maps each package's directory to the packages of this module that its non-test files import,
// on any platform.
func listImports(t *testing.T) map[string][]string {
	t.Helper()
	imports := map[string][]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "testdata" || path != "." && strings.HasPrefix(entry.Name(), ".")):
			return filepath.SkipDir
		case !strings.HasSuffix(path, ".go"):
			return nil
		}
		dir := filepath.ToSlash(filepath.Dir(path))
		imports[dir] = slices.Clip(imports[dir])
		if strings.HasSuffix(path, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			importPath, _ := strconv.Unquote(spec.Path.Value)
			if imported, found := strings.CutPrefix(importPath, modulePrefix); found && !slices.Contains(imports[dir], imported) {
				imports[dir] = append(imports[dir], imported)
			}
		}
		return nil
	}))
	return imports
}

func findLayer(pkg string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) })
}

func TestImportOrder(t *testing.T) {
	imports := listImports(t)
	for pkg, imported := range imports {
		if findLayer(pkg) < 0 {
			t.Errorf("package %s is missing from layers", pkg)
		}
		for _, dependency := range imported {
			if findLayer(dependency) < findLayer(pkg) {
				t.Errorf("%s imports %s, which is not in its layer or a lower one", pkg, dependency)
			}
		}
	}
	for _, pkg := range slices.Concat(layers...) {
		if _, exists := imports[pkg]; !exists {
			t.Errorf("layers lists %s, which does not exist", pkg)
		}
	}
}

func TestCLIImportsOnlyPublicPackages(t *testing.T) {
	isCLI := func(pkg string) bool { return strings.HasPrefix(pkg+"/", "internal/cli/") }
	imports := listImports(t)
	require.NotEmpty(t, imports["internal/cli"])
	for pkg, imported := range imports {
		for _, dependency := range imported {
			if isCLI(pkg) && !isCLI(dependency) && strings.HasPrefix(dependency, "internal/") {
				t.Errorf("%s imports %s; expose what it needs in a public package", pkg, dependency)
			}
		}
	}
}

func TestManifestDoesNotImportRules(t *testing.T) {
	require.NotContains(t, listImports(t)["internal/format/manifest"], "internal/check/rules")
}
