package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func TestWrittenImageHoldsItsFiles(t *testing.T) {
	dir := t.TempDir()
	binary, archive := filepath.Join(dir, "binary"), filepath.Join(dir, "image.tar")
	if err := os.WriteFile(binary, []byte("program"), 0o600); err != nil {
		t.Fatal(err)
	}
	spec := Tailbridge(binary)
	spec.Files = append(spec.Files,
		File{Path: "/etc/ssl/ca", Content: []byte("pem"), Mode: 0o644},
		File{Path: "/etc/alias", Link: "/tailbridge"},
		File{Path: "/tmp", Dir: true, Mode: 0o1777})
	if err := Write(archive, "example.test/tailbridge:v1", spec); err != nil {
		t.Fatal(err)
	}

	read, err := tarball.ImageFromPath(archive, nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := validate.Image(read); err != nil {
		t.Fatal(err)
	}
	var got []string
	for entries := tar.NewReader(mutate.Extract(read)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		content, _ := io.ReadAll(entries)
		got = append(got, fmt.Sprintf("%s %c %o %s%s", header.Name, header.Typeflag, header.Mode, header.Linkname, content))
	}
	want := []string{"tailbridge 0 755 program", "etc 5 755 ", "etc/ssl 5 755 ", "etc/ssl/ca 0 644 pem", "etc/alias 2 755 /tailbridge", "tmp 5 1777 "}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
