# Every target does its own set-up: see docs/lab.md.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath
.DEFAULT_GOAL := build

include deploy/deploy.mk

# RUN selects tests or scenarios by name, as in: make e2e RUN=Egress
RUN ?= .

.PHONY: build test e2e lint demo lab lab-reload bench

build:
	go build -ldflags='-s -w' -o bin/tailbridge .

test:
	go test -count=1 -timeout 30m -run '$(RUN)' ./...

lint:
	"$$(go run ./lab/cmd/tool golangci-lint)" run

e2e:
	go test -tags e2e -count=1 -timeout 60m -parallel 6 -v -run '$(RUN)' -p 1 ./lab/e2e/... ./lab/tailnet/control

demo: bin/lab
	@bin/lab demo

lab: bin/lab
	@bin/lab up $(FLAGS)

lab-reload: bin/lab
	@bin/lab reload

bench:
	go run ./lab/cmd/bench

.PHONY: bin/lab
bin/lab:
	@echo "Building the lab (minutes the first time, then seconds)"
	@go build -ldflags='-s -w' -o $@ ./lab/cmd/lab
