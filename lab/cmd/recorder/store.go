package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// A store keeps each recording in a file.
type store struct {
	dir string
	// destination is where the real recorder would keep them.
	destination string
}

func openStore() (store, error) {
	s := store{dir: os.Getenv("TSRECORDER_DST"), destination: os.Getenv("TSRECORDER_DST")}
	if strings.HasPrefix(s.destination, "s3://") {
		s.dir = "/data/bucket"
		s.destination += fmt.Sprintf("/%s, has credentials: %t", os.Getenv("TSRECORDER_BUCKET"), os.Getenv("AWS_ACCESS_KEY_ID") != "")
	}
	return s, os.MkdirAll(s.dir, 0o700)
}

// A frame acknowledges the bytes received so far, or ends the upload with an error.
type frame struct {
	Ack   int64  `json:"ack,omitempty"`
	Error string `json:"error,omitempty"`
}

// record sends a frame every second, because a client gives up after 30 s without one.
func (s store) record(w http.ResponseWriter, r *http.Request) {
	file, err := os.CreateTemp(s.dir, time.Now().UTC().Format("20060102T150405-*.cast"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer file.Close()
	var received counter
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.MultiWriter(file, &received), r.Body)
		copied <- err
	}()
	send := func(f frame) {
		// Write errors can be ignored, because a client that disconnects also ends the copy.
		_ = json.NewEncoder(w).Encode(f)
		_ = http.NewResponseController(w).Flush()
	}
	for {
		send(frame{Ack: received.Load()})
		select {
		case <-time.After(time.Second):
		case err := <-copied:
			last := frame{Ack: received.Load()}
			if err != nil {
				last.Error = err.Error()
			}
			send(last)
			return
		}
	}
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func (s store) list(w http.ResponseWriter, _ *http.Request) {
	files, err := os.ReadDir(s.dir)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	page := fmt.Appendf(nil, "%d recordings in %s\n", len(files), s.destination)
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(s.dir, file.Name()))
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		page = fmt.Appendf(page, "\n%s\n%s", file.Name(), content)
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write(page) // the client may hang up
}
