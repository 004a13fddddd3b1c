// Package pack writes a tree as a tar, and verifies each file against its entry before it writes the last byte.
package pack

import (
	"archive/tar"
	"context"
	"io"
	"time"
	"unicode/utf8"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Small files are read ahead on all workers, one window at a time, in batches that mostly share a directory.
const (
	windowBytes   = 2 << 20
	windowEntries = 2048
	batchEntries  = 32
)

// Tar specifies what to write. The same Tar always produces the same bytes.
type Tar struct {
	Tree      *model.Entry
	Files     source.Files
	Algorithm model.Algorithm
	// Prefix, if set, is the path that the root has in the tar. Otherwise the root has no member.
	Prefix string
	// Mode and Mtime have the same meaning as the fields of copier.Copier.
	Mode     func(entry *model.Entry, original uint16) uint16
	Mtime    func(path string, entry *model.Entry) time.Time
	UID, GID int
}

// NewSnapshotTar returns the Tar of a snapshot as it is stored. It contains only what the manifest records.
func NewSnapshotTar(snap *snapshot.Snapshot) Tar {
	return Tar{
		Tree: snap.Manifest.Root, Files: snap.Files(), Algorithm: snap.Manifest.Algorithm,
		Mtime: func(string, *model.Entry) time.Time { return time.Unix(0, 0) },
		Mode: func(entry *model.Entry, _ uint16) uint16 {
			if entry.Kind == model.Dir || entry.IsExecutable() {
				return 0o755
			}
			return 0o644
		},
	}
}

// Write writes the tar. After a failure, the stream ends inside a member:
// GNU tar accepts a stream that ends between two members as complete.
func (t Tar) Write(ctx context.Context, w io.Writer, jobs int) error {
	p := &packer{Tar: t, job: content.NewJob(ctx, t.Algorithm), tar: tar.NewWriter(w)}
	err := pool.Run(ctx, jobs, p.writeMembers)
	if err != nil {
		_ = p.tar.WriteHeader(&tar.Header{Name: "snapfreeze-pack-failed", Mode: 0o400, Size: 1, Format: tar.FormatGNU})
	}
	return err
}

type packer struct {
	Tar
	job    *content.Job
	tar    *tar.Writer
	window []member
	// arena contains the content of the window's files.
	arena []byte
}

type member struct {
	dir     string
	entry   *model.Entry
	content []byte
	// storedMode is the mode of a file in its snapshot.
	storedMode uint16
}

func (p *packer) writeMembers(w *pool.Worker) error {
	root := p.Tree
	p.job.Progress.AddExpected(root, nil)
	p.arena = make([]byte, 0, windowBytes)
	if p.Prefix != "" {
		p.window = append(p.window, member{entry: root})
	}
	if err := p.addDir(w, "", root); err != nil {
		return err
	}
	if err := p.flush(w); err != nil {
		return err
	}
	return p.tar.Close()
}

func (p *packer) addDir(w *pool.Worker, dir string, parent *model.Entry) error {
	for _, entry := range parent.Children() {
		if len(p.window) == windowEntries || entry.Size > int64(cap(p.arena)-len(p.arena)) {
			if err := p.flush(w); err != nil {
				return err
			}
		}
		if entry.Size > windowBytes {
			if err := p.writeLargeFile(w, member{dir: dir, entry: entry}); err != nil {
				return err
			}
			continue
		}
		start := len(p.arena)
		p.arena = p.arena[:start+int(entry.Size)]
		p.window = append(p.window, member{dir: dir, entry: entry, content: p.arena[start:]})
		if entry.Kind == model.Dir {
			if err := p.addDir(w, relpath.Join(dir, entry.Name), entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// flush reads and verifies the window's files, and only then writes them.
func (p *packer) flush(w *pool.Worker) error {
	if len(p.window) == 0 {
		return nil
	}
	err := w.RunParts((len(p.window)+batchEntries-1)/batchEntries, func(w *pool.Worker, batch int) (err error) {
		reader := p.Files.NewReader()
		defer reader.Close()
		for i := batch * batchEntries; i < min((batch+1)*batchEntries, len(p.window)); i++ {
			m := &p.window[i]
			if m.entry.Kind != model.File {
				continue
			}
			m.storedMode, err = reader.Open(w, m.dir, m.entry.Name, m.entry)
			if err == nil {
				err = reader.Read(w, content.Transfer{Job: p.job, Buffer: m.content})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	for _, m := range p.window {
		if err == nil {
			err = p.writeHeader(m)
		}
		if err == nil {
			_, err = p.tar.Write(m.content)
		}
	}
	p.window, p.arena = p.window[:0], p.arena[:0]
	return err
}

// writeLargeFile streams a file, and writes its last byte only after the hash has matched.
func (p *packer) writeLargeFile(w *pool.Worker, m member) (err error) {
	reader, body := p.Files.NewReader(), &lastByteDelayer{sink: p.tar, remaining: m.entry.Size}
	defer reader.Close()
	if m.storedMode, err = reader.Open(w, m.dir, m.entry.Name, m.entry); err != nil {
		return err
	}
	if err := p.writeHeader(m); err != nil {
		return err
	}
	if err := reader.Read(w, content.Transfer{Job: p.job, Tee: body}); err != nil {
		return err
	}
	_, err = p.tar.Write([]byte{body.last})
	return err
}

type lastByteDelayer struct {
	sink      io.Writer
	remaining int64
	last      byte
}

func (a *lastByteDelayer) Write(p []byte) (int, error) {
	written := p
	a.remaining -= int64(len(p))
	if a.remaining == 0 {
		written, a.last = p[:len(p)-1], p[len(p)-1]
	}
	_, err := a.sink.Write(written)
	return len(p), err
}

// writeHeader uses the GNU format, which stores long names as raw bytes, unless the mtime needs PAX's precision.
func (p *packer) writeHeader(m member) error {
	header := tar.Header{
		Name: relpath.Join(p.Prefix, relpath.Join(m.dir, m.entry.Name)), Mode: int64(p.Mode(m.entry, m.storedMode)),
		ModTime: p.Mtime(relpath.Join(m.dir, m.entry.Name), m.entry), Uid: p.UID, Gid: p.GID, Format: tar.FormatGNU,
	}
	if header.ModTime.Nanosecond() != 0 {
		header.Format = tar.FormatPAX
		if !utf8.ValidString(header.Name + m.entry.Target()) {
			header.PAXRecords = map[string]string{"hdrcharset": "BINARY"}
		}
	}
	switch m.entry.Kind {
	case model.Dir:
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
	case model.Link:
		header.Typeflag, header.Mode, header.Linkname = tar.TypeSymlink, 0o777, m.entry.Target()
	default:
		header.Typeflag, header.Size = tar.TypeReg, m.entry.Size
	}
	return p.tar.WriteHeader(&header)
}
