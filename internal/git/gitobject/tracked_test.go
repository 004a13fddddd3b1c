package gitobject

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
)

func TestGetRejectionReasonMatchesGit(t *testing.T) {
	paths := []string{
		".git", ".GIT", ".git.", ".git . ", ".git:x", "GiT~1", "git~1 .", "git~2", `a\.git`, `.git\a`, ".g\u200cit", "\ufeff.git",
		".gitx", "a.git", ".git x", ".gitignore", ".gİt", ".gitmodules", ".GitModules .", ".gitmodules:x", ".gitmodulesx",
		".gitmo\u206fdules", "gitmod~1", "GITMOD~4", "gitmod~5", "gi7eba~9", "gi7e~123", "~1234567", "gi7e~023", "gi7e~12", "\xff",
	}
	for _, name := range paths {
		paths = append(paths, "in/"+name, "in/.git/"+name)
	}
	paths = append(paths, ".gitmodules/below", "git~1/below")
	for _, entry := range []*model.Entry{{Kind: model.File}, {Kind: model.Link}} {
		dir, records := t.TempDir(), ""
		for i, path := range paths {
			records += fmt.Sprintf("%o %x\t%d/%s\x00", GetMode(entry), ComputeID("blob", nil), i, path)
		}
		gittest.Run(t, dir, "", "init")
		gittest.Run(t, dir, records, "-c", "core.protectHFS=true", "update-index", "-z", "--index-info")
		listed := "\x00" + gittest.Run(t, dir, "", "ls-files", "-z")
		for i, path := range paths {
			isInIndex := strings.Contains(listed, fmt.Sprintf("\x00%d/%s\x00", i, path))
			require.Equal(t, isInIndex, GetRejectionReason(path, entry.Kind) == "", "%s %q", entry.Kind, path)
		}
	}
}
