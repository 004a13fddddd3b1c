package lockfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// Update calls edit on the lock file at path, and atomically replaces the file if edit changed it. A missing file is
// empty. Comments are preserved, and concurrent updates of one file are serialized.
func Update(ctx context.Context, path string, edit func(Lock) error) error {
	resolvedPath, err := new(disk.Root).ResolveOutputPath(path)
	if err != nil {
		return err
	}
	// Only one process can own the pending file, so that file also serves as the mutex.
	pending, err := disk.CreatePendingFile(ctx, resolvedPath, 0o666)
	if err != nil {
		return err
	}
	defer pending.Discard()
	parsed := document{lock: Lock{}}
	if info, err := os.Stat(resolvedPath); err == nil {
		_ = pending.Chmod(info.Mode().Perm()) // Fails on a filesystem that has no modes.
		if parsed, err = loadDocument(ctx, resolvedPath); err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	original := maps.Clone(parsed.lock)
	if err := edit(parsed.lock); err != nil || maps.Equal(original, parsed.lock) {
		return err
	}
	data := parsed.encode()
	if len(data) > MaxBytes {
		return fmt.Errorf("update lock file %s: %d bytes exceed the size limit of %s", text.QuoteName(path), len(data), text.FormatSize(MaxBytes))
	}
	if _, err := pending.Write(data); err != nil {
		return err
	}
	return pending.Publish()
}

// encode formats the document. The comments of a deleted name remain at that name's position in the sort order.
func (d *document) encode() []byte {
	names := slices.AppendSeq(slices.Collect(maps.Keys(d.lock)), maps.Keys(d.commentsByName))
	slices.Sort(names)
	output := bytes.NewBufferString(d.header)
	for _, name := range slices.Compact(names) {
		output.WriteString(d.commentsByName[name])
		if digest, found := d.lock[name]; found {
			fmt.Fprintln(output, digest, name)
		}
	}
	output.WriteString(d.footer)
	return output.Bytes()
}
