package git

import (
	"io"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// ReadBlobsPipelined requests all blobs at once, so that git never waits for a request, and calls read for each in order.
// read must consume the blob's Size bytes. Each element of blobs must have its id in Sum, and its Size set.
func (s *Source) ReadBlobsPipelined(blobs []*model.Entry, read func(index int, content io.Reader) error) error {
	server, err := s.acquireServer()
	if err != nil {
		return err
	}
	requestsWritten := make(chan struct{})
	go func() {
		defer close(requestsWritten)
		_, _ = io.Copy(server.requests, &idReader{blobs: blobs}) // If git has exited, reading its reply fails.
	}()
	reader := &blobReader{source: s, server: server}
	defer func() {
		reader.Close()
		<-requestsWritten
	}()
	for index, blob := range blobs {
		reader.entry = blob
		if err := server.readReply(blob, func() error { return read(index, server.replies) }); err != nil {
			return reader.abortRead(err)
		}
	}
	<-requestsWritten
	reader.entry = nil
	return nil
}

func (b *blobServer) readReply(blob *model.Entry, readContent func() error) error {
	header := *blob
	if err := parseObjectHeader(b.replies, &header); err != nil {
		return err
	} else if header.Size != blob.Size {
		return model.ErrChanged
	}
	if err := readContent(); err != nil {
		return err
	}
	_, err := b.replies.Discard(len("\n"))
	return err
}
