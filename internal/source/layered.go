package source

import (
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
)

// Layered provides the files of a merged tree. An entry's Layer is the index of the element that has its content.
type Layered []Files

// NewReader returns a Reader that keeps one layer open at a time.
func (l Layered) NewReader() Reader { return &layeredReader{Reader: l[0].NewReader(), layers: l} }

type layeredReader struct {
	Reader
	layers  Layered
	current uint8
}

func (r *layeredReader) Open(w *pool.Worker, dir, name string, entry *model.Entry) (uint16, error) {
	if entry.Layer != r.current {
		r.Close()
		r.Reader, r.current = r.layers[entry.Layer].NewReader(), entry.Layer
	}
	return r.Reader.Open(w, dir, name, entry)
}
