package checkout

import (
	"bytes"
	"cmp"
	"context"
	"regexp"
	"strings"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// maxInspectedBytes is the length of the blob prefix that is searched for content that a conversion would change.
const maxInspectedBytes = 4 << 20

// conversion is a set of the conversions that git applies when it checks a file out.
type conversion uint8

const (
	convertCRLF conversion = 1 << iota
	// convertCRLFIfText is the conversion that eol=crlf selects in combination with text=auto.
	convertCRLFIfText
	convertEncoding
	convertIdent
	// conversionsInspected marks the cached set of a blob as computed.
	conversionsInspected
)

func selectConversions(values attributes) (selected conversion) {
	if text := cmp.Or(values["text"], values["crlf"]); values["eol"] == "crlf" && text == "auto" {
		selected |= convertCRLFIfText
	} else if values["eol"] == "crlf" && text != valueUnset {
		selected |= convertCRLF
	}
	switch strings.ToUpper(values["working-tree-encoding"]) {
	case "", "UTF-8", "UTF8", strings.ToUpper(valueSet), strings.ToUpper(valueUnset):
	default:
		selected |= convertEncoding
	}
	if values["ident"] == valueSet {
		selected |= convertIdent
	}
	return selected
}

var getIdentPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$Id(:[^$\n]*)?\$`) })

// findEffectiveConversions returns the conversions that would change content.
func findEffectiveConversions(content []byte) (effective conversion) {
	if bytes.Count(content, []byte("\n")) > bytes.Count(content, []byte("\r\n")) {
		effective |= convertCRLF
		if !bytes.ContainsAny(content, "\x00\r") {
			effective |= convertCRLFIfText
		}
	}
	if len(content) > 0 {
		effective |= convertEncoding
	}
	if getIdentPattern().Match(content) {
		effective |= convertIdent
	}
	return effective
}

// listConvertedPaths returns the paths of the files whose checked-out content would differ from their blob.
func (r *repository) listConvertedPaths(ctx context.Context, files []attributedFile) (paths []string, err error) {
	var uninspected []*model.Entry
	for _, file := range files {
		if r.cache.getBlob(file.entry).effectiveConversions.Load() == 0 {
			uninspected = append(uninspected, new(*file.entry))
		}
	}
	err = r.repo.ReadBlobs(ctx, uninspected, maxInspectedBytes, func(entry *model.Entry, content []byte) {
		r.cache.getBlob(entry).effectiveConversions.Store(uint32(findEffectiveConversions(content) | conversionsInspected))
	})
	for _, file := range files {
		if conversion(r.cache.getBlob(file.entry).effectiveConversions.Load())&file.conversions != 0 {
			paths = append(paths, file.path)
		}
	}
	return paths, err
}
