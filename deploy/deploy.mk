# Targets that generate and package. The Makefile includes this file.

# VERSION defaults to the chart's appVersion. With REGISTRY, such as
# registry.example.com/team, `make image` pushes and `make dist` names the image there.
RELEASE = go run ./lab/cmd/release -version '$(VERSION)' -registry '$(REGISTRY)'

.PHONY: generate check-generated image dist

generate:
	go run ./lab/cmd/generate

check-generated:
	go run ./lab/cmd/generate -check

image:
	$(RELEASE) image

dist:
	$(RELEASE) dist
