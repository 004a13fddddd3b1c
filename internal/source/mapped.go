package source

import (
	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// MapPaths returns the files of a rearranged tree. toSource maps each path to its
// path in files. A file whose path toSource maps to "" is empty.
func MapPaths(files Files, toSource relpath.Map) Files {
	if len(toSource) == 0 {
		return files
	}
	return mappedFiles{files, toSource}
}

type mappedFiles struct {
	files    Files
	toSource relpath.Map
}

func (m mappedFiles) NewReader() Reader {
	return &mappedReader{Reader: m.files.NewReader(), toSource: m.toSource}
}

type mappedReader struct {
	Reader
	toSource       relpath.Map
	dir, sourceDir string
	// isDirMapped is set if dir maps to a different source path. isEmpty is set if the open file has no source path.
	isDirMapped, isEmpty bool
}

func (r *mappedReader) Open(w *pool.Worker, dir, name string, entry *model.Entry) (uint16, error) {
	if dir != r.dir {
		r.dir, r.sourceDir = dir, r.toSource.Apply(dir)
		r.isDirMapped = r.sourceDir != dir
	}
	sourceDir := r.sourceDir
	if !r.isDirMapped {
		if path, found := r.toSource[relpath.Join(dir, name)]; found {
			sourceDir, name = relpath.Split(path)
		}
	}
	r.isEmpty = name == ""
	if r.isEmpty {
		return entry.Mode, nil
	}
	return r.Reader.Open(w, sourceDir, name, entry)
}

func (r *mappedReader) Read(w *pool.Worker, transfer content.Transfer) error {
	if r.isEmpty {
		return nil
	}
	return r.Reader.Read(w, transfer)
}
