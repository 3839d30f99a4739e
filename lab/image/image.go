// Package image builds container images from files, without Docker or a base image.
package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// File is one entry of an image. Set one of Source, Content, Link and Dir.
// Parent directories are added as needed.
type File struct {
	Path    string      // where it is in the image
	Source  string      // a file on this machine to copy
	Content []byte      // literal content
	Link    string      // the target of a symbolic link
	Dir     bool        // an empty directory
	Mode    fs.FileMode // Unix permission bits, 0o755 if zero
}

// Spec describes a Linux image of one layer. The same Spec and the same
// content always give the same digest.
type Spec struct {
	Files      []File
	Entrypoint []string
	Cmd        []string
	Env        []string
	User       string
	Labels     map[string]string
	Arch       string // this machine's if empty
	Compress   bool   // worth its time only if the image will cross a network
}

// Tailbridge describes the product's image, around a static Linux binary.
// deploy/Dockerfile builds the same thing.
func Tailbridge(binary string) Spec {
	return Spec{
		Files:      []File{{Path: "/tailbridge", Source: binary}},
		Entrypoint: []string{"/tailbridge"},
		User:       "65532:65532",
	}
}

// Write saves the image under the given name as an archive that
// `ctr images import` and `docker load` read.
func Write(archive, imageName string, spec Spec) error {
	tag, err := name.NewTag(imageName)
	if err != nil {
		return err
	}
	built, err := Build(spec)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(archive, tag, built)
}

// Build assembles the image in memory.
func Build(spec Spec) (v1.Image, error) {
	content, err := archive(spec.Files)
	if err != nil {
		return nil, err
	}
	level := gzip.NoCompression
	if spec.Compress {
		level = gzip.DefaultCompression
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressionLevel(level), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: cmp.Or(spec.Arch, runtime.GOARCH),
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: spec.Entrypoint,
			Cmd:        spec.Cmd,
			Env:        spec.Env,
			User:       spec.User,
			Labels:     spec.Labels,
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func archive(files []File) ([]byte, error) {
	var content bytes.Buffer
	layer := layerWriter{tar: tar.NewWriter(&content), written: map[string]bool{".": true}}
	for _, file := range files {
		if err := layer.add(file); err != nil {
			return nil, fmt.Errorf("adding %s to the image: %w", file.Path, err)
		}
	}
	err := layer.tar.Close()
	return content.Bytes(), err
}

type layerWriter struct {
	tar     *tar.Writer
	written map[string]bool // paths, without the leading slash
}

func (w layerWriter) add(file File) (err error) {
	header := tar.Header{Name: strings.TrimPrefix(path.Clean(file.Path), "/"), Mode: int64(cmp.Or(file.Mode, 0o755))}
	if parent := path.Dir(header.Name); !w.written[parent] {
		if err := w.add(File{Path: parent, Dir: true}); err != nil {
			return err
		}
	}
	w.written[header.Name] = true
	switch {
	case file.Dir:
		header.Typeflag = tar.TypeDir
	case file.Link != "":
		header.Typeflag, header.Linkname = tar.TypeSymlink, file.Link
	case file.Source != "":
		if file.Content, err = os.ReadFile(file.Source); err != nil {
			return err
		}
	}
	header.Size = int64(len(file.Content))
	if err := w.tar.WriteHeader(&header); err != nil {
		return err
	}
	_, err = w.tar.Write(file.Content)
	return err
}
