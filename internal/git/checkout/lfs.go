package checkout

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// pointerSizeLimit is the size at or above which git-lfs treats a blob as content, not as a pointer.
const pointerSizeLimit = 1024

// pointerSyntax matches the non-empty lines of each pointer that git-lfs accepts, with its two older version URLs.
const pointerSyntax = `^(?:ext-\d-\w+.*\n)*` +
	`version (?:https://git-lfs\.github\.com/spec/v1|https://hawser\.github\.com/spec/v1|http://git-media\.io/v/2)\n` +
	`(?:ext-\d-\w+.*\n)*oid sha256:([0-9a-f]{64})\n(?:ext-\d-\w+.*\n)*size (\+?\d+)\n$`

var getPointerPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pointerSyntax) })

type pointer struct {
	oid           string
	size          int64
	hasExtensions bool
}

func parsePointer(data []byte) (parsed pointer, isPointer bool) {
	var lines strings.Builder
	for line := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n") {
		if line = strings.TrimSuffix(line, "\r"); line != "" {
			lines.WriteString(line + "\n")
			parsed.hasExtensions = parsed.hasExtensions || strings.HasPrefix(line, "ext-")
		}
	}
	match := getPointerPattern().FindStringSubmatch(lines.String())
	if match == nil {
		return pointer{}, false
	}
	size, err := strconv.ParseInt(match[2], 10, 64)
	parsed.oid, parsed.size = match[1], size
	return parsed, err == nil
}

// CorruptObjectError reports an LFS object whose content does not have the id that its pointer specifies.
type CorruptObjectError struct{ Missing }

func (e *CorruptObjectError) Error() string { return text.QuoteName(e.Path) + " " + e.Message }

// lfsObject is a file in a repository's LFS storage.
type lfsObject struct{ path, fetchCommand string }

// replacePointers makes each LFS pointer in files refer to its LFS object.
func (l *lister) replacePointers(ctx context.Context, at location, files []attributedFile) error {
	var candidates []*model.Entry
	paths := map[*model.Entry]string{}
	for _, file := range files {
		if file.entry.Size < pointerSizeLimit {
			candidates, paths[file.entry] = append(candidates, file.entry), file.path
		}
	}
	pointers := map[*model.Entry]pointer{}
	err := at.repo.ReadBlobs(ctx, candidates, pointerSizeLimit, func(entry *model.Entry, data []byte) {
		if parsed, isPointer := parsePointer(data); isPointer {
			pointers[entry] = parsed
		}
	})
	for _, entry := range candidates {
		if parsed, isPointer := pointers[entry]; isPointer && err == nil {
			err = l.replacePointer(ctx, at, paths[entry], entry, parsed)
		}
	}
	return err
}

func (l *lister) replacePointer(ctx context.Context, at location, path string, entry *model.Entry, parsed pointer) error {
	fetchCommand := strings.TrimSpace("git -C " + text.QuoteShell(at.repo.Dir) + " lfs fetch origin " + at.commitID)
	if !l.ShouldFill(path) {
		l.addMissingContent(path, "is a Git LFS pointer, and was not replaced by its object", "")
		return nil
	}
	if parsed.hasExtensions {
		l.addMissingContent(path, "is a Git LFS pointer that requires an extension program", "")
		return nil
	}
	storage, err := at.findLFSStorage(ctx)
	if err != nil {
		return err
	}
	objectPath := filepath.Join(storage, "objects", parsed.oid[:2], parsed.oid[2:4], parsed.oid)
	switch info, err := os.Stat(objectPath); {
	case parsed.size == 0: // git-lfs stores no empty object.
		objectPath = os.DevNull
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("find the LFS object of %s: %w", text.QuoteName(path), err)
	case info == nil || !info.Mode().IsRegular() || info.Size() != parsed.size:
		l.addMissingContent(path, "is a Git LFS pointer whose object is not in the repository", fetchCommand)
		return nil
	}
	_, _ = hex.Decode(entry.Sum[:], []byte(parsed.oid)) // parsePointer validated oid.
	entry.Size = parsed.size
	at.cache.registerObject(entry, &lfsObject{path: objectPath, fetchCommand: fetchCommand})
	return nil
}

func (r *repository) findLFSStorage(ctx context.Context) (string, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.lfsStorage == "" {
		storage, err := r.repo.FindLFSStorage(ctx)
		if err != nil {
			return "", err
		}
		r.lfsStorage = storage
	}
	return r.lfsStorage, nil
}

// read transfers the object as the content of entry, and checks it against oid.
func (o *lfsObject) read(w *pool.Worker, path string, entry *model.Entry, oid model.Sum, transfer content.Transfer) error {
	file, err := os.Open(o.path)
	if err != nil {
		return fmt.Errorf("read the LFS object of %s: %w", text.QuoteName(path), err)
	}
	defer file.Close()
	hash := sha256.New()
	sum, err := readStream(w, io.TeeReader(file, hash), entry.Size, transfer)
	if err != nil {
		return fmt.Errorf("read the LFS object of %s: %w", text.QuoteName(path), err)
	}
	if model.Sum(hash.Sum(nil)) != oid {
		return &CorruptObjectError{Missing{
			Path: path, Message: "is a Git LFS pointer whose object does not match its id",
			FetchCommand: "rm " + text.QuoteShell(o.path) + " && " + o.fetchCommand,
		}}
	}
	return source.SetOrVerifyHash(entry, sum)
}
