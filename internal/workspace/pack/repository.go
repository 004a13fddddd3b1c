package pack

import (
	"context"
	"os"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// writeWithRepository creates the .git of --git-init in a temporary directory, adds it to tar, and calls write with the result.
func writeWithRepository(ctx context.Context, stack *snapshot.Stack, tar Tar, write func(Tar) error) error {
	path, err := os.MkdirTemp("", "snapfreeze-pack-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(path)
	temp, err := disk.Open(path, stack.Last().Jobs)
	if err != nil {
		return err
	}
	defer temp.Close()
	if _, err := gitinit.Create(ctx, stack, &copier.Copier{Mode: tar.Mode, Mtime: tar.Mtime}, temp); err != nil {
		return err
	}
	files := disk.Source{Root: temp}
	created, err := scan.Run(ctx, files, scan.Job{Hash: tar.Algorithm}, new(rules.Findings))
	if err != nil {
		return err
	}
	// The repository is one more layer, with the modes and the mtime of the stack's last layer.
	repositoryLayer, mtimeOf := len(stack.Layers), tar.Mtime
	created.SetLayer(repositoryLayer)
	tar.Tree, tar.Files = tar.Tree.WithEntry(gitinit.DirName, created.FindChild(gitinit.DirName)), append(stack.Files(), files)
	tar.Mode = func(entry *model.Entry, storedMode uint16) uint16 {
		if int(entry.Layer) == repositoryLayer {
			return storedMode | stack.GetMode(&model.Entry{Kind: entry.Kind, Layer: stack.Tree.Layer}, 0)
		}
		return stack.GetMode(entry, storedMode)
	}
	tar.Mtime = func(path string, entry *model.Entry) time.Time {
		if int(entry.Layer) == repositoryLayer {
			return mtimeOf("", stack.Tree)
		}
		return mtimeOf(path, entry)
	}
	return write(tar)
}
