package release

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/tailbridge/tailbridge/lab/image"
)

// ImageName is the image's reference, which the packaged chart uses by default.
func (r *Release) ImageName() string { return r.repository + ":" + r.version }

// Image writes the image for one architecture as an archive and returns its path.
func (r *Release) Image(ctx context.Context, arch string) (string, error) {
	spec, err := r.imageSpec(ctx, arch)
	if err != nil {
		return "", err
	}
	path := filepath.Join(r.dir, fmt.Sprintf("tailbridge-image_%s_linux_%s.tar", r.version, arch))
	return path, image.Write(path, r.ImageName(), spec)
}

// Images is Image for every Linux platform given.
func (r *Release) Images(ctx context.Context, platforms []Platform) (paths []string, err error) {
	if platforms, err = linuxOnly(platforms); err != nil {
		return nil, err
	}
	for _, platform := range platforms {
		path, err := r.Image(ctx, platform.Arch)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// Push sends the image, for every Linux platform given, to the registry under one tag.
// It logs in with what `docker login` or `podman login` has stored.
func (r *Release) Push(ctx context.Context, platforms []Platform) error {
	tag, err := name.NewTag(r.ImageName(), name.StrictValidation)
	if err != nil {
		return err
	}
	if platforms, err = linuxOnly(platforms); err != nil {
		return err
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, platform := range platforms {
		spec, err := r.imageSpec(ctx, platform.Arch)
		if err != nil {
			return err
		}
		built, err := image.Build(spec)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        built,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: platform.OS, Architecture: platform.Arch}},
		})
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w", tag, err)
	}
	return nil
}

func (r *Release) imageSpec(ctx context.Context, arch string) (image.Spec, error) {
	binary, err := r.binary(ctx, Platform{"linux", arch})
	spec := image.Tailbridge(binary)
	spec.Arch, spec.Compress = arch, true
	if extras := r.ImageExtras; extras != nil {
		spec.Files, spec.Env, spec.Compress = append(spec.Files, extras.Files...), extras.Env, extras.Compress
	}
	spec.Labels = map[string]string{"org.opencontainers.image.version": r.version, "org.opencontainers.image.licenses": license}
	return spec, err
}
