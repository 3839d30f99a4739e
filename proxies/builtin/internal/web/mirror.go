package web

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// A mirror never delays a request. A copy that is above these limits is dropped.
const (
	maxMirrored     = 64
	maxMirroredBody = 1 << 20
	mirrorTimeout   = 10 * time.Second
)

// mirror sends copies of a request to its mirrors, once its body has been read for the backend.
func (s *Server) mirror(out *http.Request, e exchange) {
	for _, filters := range e.filters {
		for _, mirror := range filters.Mirrors {
			if rand.Float64() >= mirror.Share || out.ContentLength > maxMirroredBody || out.Header.Get("Upgrade") != "" {
				continue
			}
			select {
			case s.mirroring <- struct{}{}:
			default:
				return
			}
			copied, body := out.Clone(context.Background()), make(chan []byte, 1)
			if out.Body == nil {
				body <- nil
			} else {
				out.Body = &recordedBody{ReadCloser: out.Body, complete: body}
			}
			go s.sendCopy(copied, body, &mirror.Backend, e.table)
		}
	}
}

func (s *Server) sendCopy(request *http.Request, body <-chan []byte, backend *proxyconfig.Backend, table *Table) {
	defer func() { <-s.mirroring }()
	ctx, cancel := context.WithTimeout(context.Background(), mirrorTimeout)
	defer cancel()
	select {
	case <-ctx.Done():
		return
	case content := <-body:
		if request.Body != nil {
			request.Body = io.NopCloser(bytes.NewReader(content))
		}
	}
	setBackendURL(request, backend)
	response, err := s.transportTo(backend, table, request).RoundTrip(request.WithContext(ctx))
	if err != nil {
		s.DialFailed(err)
		return
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxMirroredBody) // so that the connection can be used again
}

// A recordedBody copies a body as it is read, and sends the copy on complete at EOF. It gives up above maxMirroredBody.
type recordedBody struct {
	io.ReadCloser
	content  []byte
	complete chan<- []byte
}

func (b *recordedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	switch {
	case b.complete == nil:
	case len(b.content)+n > maxMirroredBody:
		b.complete, b.content = nil, nil
	case errors.Is(err, io.EOF):
		b.complete <- append(b.content, buffer[:n]...)
		b.complete = nil
	default:
		b.content = append(b.content, buffer[:n]...)
	}
	return n, err
}
