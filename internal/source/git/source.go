package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Source implements [source.Source] for a revision or the index. It must be closed if its files were read.
type Source struct {
	Repo Repo
	// Revision is "" for the index.
	Revision string
	// Unmerged lists, after List, the paths of the index that are in conflict.
	Unmerged []string
	// MissingPaths lists, after List, the entries whose blobs are missing from the repository.
	MissingPaths []string

	ctx   context.Context
	mutex sync.Mutex
	idle  []*blobServer
}

// List returns the entries, with the size of each file and the target of each symlink.
func (s *Source) List(ctx context.Context, request source.Request) (listed *model.Tree, err error) {
	s.ctx, s.Repo.MaxEntries = ctx, request.MaxEntries
	if s.Revision != "" {
		listed, err = s.Repo.ListRevision(ctx, s.Revision, request.ScanLimits)
	} else {
		listed, err = s.listIndex(ctx)
	}
	if err != nil {
		return nil, err
	}
	listed.Root.PruneByFilter(request.Skips)
	sizeErr, linkErr := s.Repo.ReadSizesAndLinks(ctx, listed.Root.ListByKind(model.File), listed.Root.ListByKind(model.Link))
	if limit, ok := errors.AsType[*model.LimitError](linkErr); ok {
		return limit.NewTruncatedTree(), nil
	}
	s.MissingPaths, err = LocateMissingBlobs(MergeErrors(sizeErr, linkErr), listed.Root, nil)
	return listed, err
}

func (s *Source) listIndex(ctx context.Context) (*model.Tree, error) {
	index, err := s.Repo.ReadIndex(ctx)
	if err == nil && len(index.Root.Children()) == 0 && len(index.Changes) > 0 {
		err = errors.New("git's index is empty or missing, though HEAD has files; check them out, or use --rev HEAD")
	}
	s.Unmerged = index.Unmerged
	return index.Tree, err
}

// ReadSizesAndLinks runs ReadSizes and ReadLinks concurrently.
func (r Repo) ReadSizesAndLinks(ctx context.Context, files, links []*model.Entry) (sizeErr, linkErr error) {
	sizes := make(chan error, 1)
	go func() { sizes <- r.ReadSizes(ctx, files) }()
	linkErr = r.ReadLinks(ctx, links)
	return <-sizes, linkErr
}

// blobServer is a running "git cat-file --batch". Each worker has its own server, so that blobs are inflated on all cores.
type blobServer struct {
	command  *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
	stderr   stderrBuffer
}

func (s *Source) acquireServer() (*blobServer, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		server := s.idle[last]
		s.idle = s.idle[:last]
		return server, nil
	}
	server := &blobServer{command: s.Repo.newCommand(s.ctx, "cat-file", "--batch")}
	server.command.Stderr = &server.stderr
	var inputErr error
	server.requests, inputErr = server.command.StdinPipe()
	output, outputErr := server.command.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if pipe, ok := output.(*os.File); ok {
		sys.SetPipeSize(pipe) // Git can then inflate a large blob while its first part is being written.
	}
	server.replies = bufio.NewReaderSize(output, 64<<10)
	return server, server.command.Start()
}

func (b *blobServer) stop() {
	_ = b.command.Process.Kill() // The process may be writing a reply, or may have exited.
	_ = b.command.Wait()
}

// Close terminates the processes that served the files.
func (s *Source) Close() {
	for _, server := range s.idle {
		server.stop()
		if s.Repo.Warnings != nil { // Every reply was complete, so the stderr lines are warnings.
			s.Repo.Warnings.addLines(server.stderr.splitLines())
		}
	}
	s.idle = nil
}

// NewReader returns a Reader that reads each entry's blob by its object id, and replaces that id by the content's hash.
// Each entry can therefore be read only once.
func (s *Source) NewReader() source.Reader { return &blobReader{source: s} }

type blobReader struct {
	source *Source
	server *blobServer
	// entry is set from Open until its content has been read.
	entry *model.Entry
}

func (r *blobReader) Open(_ *pool.Worker, _, _ string, entry *model.Entry) (uint16, error) {
	if r.entry != nil { // The previous file was not read, so its reply is still in the pipe.
		r.Close()
	}
	if r.server == nil {
		server, err := r.source.acquireServer()
		if err != nil {
			return 0, fmt.Errorf("start git cat-file: %w", err)
		}
		r.server = server
	}
	r.entry = entry
	_, err := r.server.requests.Write(append(appendID(nil, entry), '\n'))
	return entry.Mode, r.abortRead(err)
}

func (r *blobReader) Read(w *pool.Worker, transfer content.Transfer) error {
	header := *r.entry
	if err := parseObjectHeader(r.server.replies, &header); err != nil {
		return r.abortRead(err)
	}
	if header.Size != r.entry.Size {
		return r.abortRead(model.ErrChanged)
	}
	transfer.Stream, transfer.Size = r.server.replies, r.entry.Size
	sum, err := transfer.Run(w)
	if err == nil {
		_, err = r.server.replies.Discard(len("\n"))
	}
	if err != nil {
		return r.abortRead(err)
	}
	entry := r.entry
	r.entry = nil
	return source.SetOrVerifyHash(entry, sum)
}

// abortRead terminates the server, whose replies no longer match the requests, and adds its stderr to err.
func (r *blobReader) abortRead(err error) error {
	if err == nil {
		return nil
	}
	r.server.stop()
	if len(r.server.stderr.text) > 0 {
		err = fmt.Errorf("%w (%w)", err, r.source.Repo.newCommandError("cat-file", nil, &r.server.stderr))
	}
	r.server = nil
	if r.source.ctx.Err() != nil {
		return r.source.ctx.Err()
	}
	return fmt.Errorf("read blob %s of %q: %w", FormatID(r.entry), r.entry.Name, err)
}

func (r *blobReader) Close() {
	switch {
	case r.server == nil:
	case r.entry != nil: // A reply is pending.
		r.server.stop()
	default:
		r.source.mutex.Lock()
		defer r.source.mutex.Unlock()
		r.source.idle = append(r.source.idle, r.server)
	}
	r.server, r.entry = nil, nil
}
