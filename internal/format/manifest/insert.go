package manifest

import (
	"bytes"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

type openDir struct {
	entry *model.Entry
	// escapedLength and rawLength are the lengths of the directory's path, including a trailing slash.
	escapedLength, rawLength, firstChild int
	// lastName is the name of the last entry in the directory.
	lastName []byte
}

// validateNextPath checks that path is next in depth-first order, and increments p.count.
// The returned name is valid until the next call.
func (p *parser) validateNextPath(path []byte) (name []byte, err error) {
	nameStart := bytes.LastIndexByte(path, '/') + 1
	depth := len(p.open)
	for p.open[depth-1].escapedLength > nameStart {
		depth--
	}
	name, err = p.unescapeField(path[nameStart:])
	if err != nil {
		return nil, err
	}
	parent := &p.open[depth-1]
	if !bytes.Equal(path[:nameStart], p.dirPath[:parent.escapedLength]) || len(name) == 0 || string(name) == "." ||
		string(name) == ".." {
		if clean, inside := relpath.Clean(string(path)); !inside || clean != string(path) || clean == "" {
			return nil, p.Errorf("the path %.200q is absolute, or has an empty, . or .. component", path)
		}
		return nil, p.Errorf("missing parent or out of order: %.200q does not follow the dir line of its parent", path)
	}
	p.closeDirs(depth)
	switch order := bytes.Compare(parent.lastName, name); {
	case order == 0:
		return nil, p.Errorf("duplicate entry %.200q", path)
	case order > 0:
		return nil, p.Errorf("out of order: %.200q must precede %.200q", path, Escape(string(parent.lastName)))
	case depth > model.MaxDepth:
		return nil, p.Errorf("the path is over %d levels deep", model.MaxDepth)
	case parent.rawLength+len(name) > model.MaxPathBytes:
		return nil, p.Errorf("the path is over %d bytes long", model.MaxPathBytes)
	}
	parent.lastName = append(parent.lastName[:0], name...)
	p.count++
	return name, p.consumeBudget(name)
}

// insertEntry validates an entry, and adds it to the tree.
func (p *parser) insertEntry(path []byte, kind model.Kind, mode uint16) (*model.Entry, error) {
	name, err := p.validateNextPath(path)
	if err != nil {
		return nil, err
	}
	entry := p.newEntry(name)
	entry.Kind, entry.Mode = kind, mode
	p.siblings = append(p.siblings, entry)
	if kind == model.Dir {
		p.dirPath = append(append(p.dirPath[:0], path...), '/')
		p.open = append(p.open, openDir{
			entry: entry, escapedLength: len(p.dirPath), rawLength: p.open[len(p.open)-1].rawLength + len(name) + 1,
			firstChild: len(p.siblings),
		})
	}
	return entry, nil
}

// closeDirs finalizes the innermost open directories until len(p.open) equals depth.
func (p *parser) closeDirs(depth int) {
	for len(p.open) > depth {
		dir := p.open[len(p.open)-1]
		dir.entry.SetChildren(slices.Clone(p.siblings[dir.firstChild:]))
		p.open, p.siblings = p.open[:len(p.open)-1], p.siblings[:dir.firstChild]
	}
}

func (p *parser) newEntry(name []byte) *model.Entry {
	block := int(min(16+p.count, 1024))
	if len(p.slab) == 0 {
		p.slab = make([]model.Entry, block)
	}
	if p.names.Cap()-p.names.Len() < len(name) {
		p.names.Reset()
		p.names.Grow(max(16*block, len(name)))
	}
	entry := &p.slab[0]
	p.slab = p.slab[1:]
	p.names.Write(name)
	entry.Name = p.names.String()[p.names.Len()-len(name):]
	return entry
}
