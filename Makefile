# Every target does its own set-up: see docs/lab.md.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath
.DEFAULT_GOAL := build

include deploy/deploy.mk

# RUN selects tests or scenarios by name, as in: make e2e RUN=Egress
RUN ?= .
# HEADSCALE is the path of a binary to run the scenarios against, in place of the lab's own coordination server.
override HEADSCALE := $(abspath $(HEADSCALE))
export HEADSCALE
# RUNTIME=builtin runs the scenarios with the built-in proxy in place of Tailscale's images.
export RUNTIME
# The other packages start labs of their own, so RUN and HEADSCALE leave them out.
SCENARIOS ?= $(if $(filter .,$(RUN)$(HEADSCALE)),./lab/e2e/... ./lab/tailnet/control,./lab/e2e)

.PHONY: build test race sweep chaos check-compatible record-release e2e e2e-long conformance lint lint-workflows govulncheck ci kernel-modules demo lab lab-reload bench

build:
	go build -ldflags='-s -w' -o bin/tailbridge .

test:
	go test -count=1 -timeout 30m -run '$(RUN)' ./...

# The packages whose tests run the product's code in their own process. The others run the binary, as TestChaos does.
RACE_PACKAGES = ./api ./metrics ./subsys/... ./dns/... ./nodeports ./proxies/builtin/... ./proxies/internal/... ./proxies/tailnet ./deploy/cleanup ./deploy/doctor ./deploy/status

# The race detector needs cgo, and so a C compiler.
race:
	CGO_ENABLED=1 go test -race -count=1 -timeout 30m $(RACE_PACKAGES)
	CGO_ENABLED=1 go build -race -o bin/tailbridge-race .
	TAILBRIDGE_PROGRAM='$(CURDIR)/bin/tailbridge-race' go test ./lab/fleet -count=1 -timeout 30m -run '^TestChaos$$'

sweep:
	go test ./lab/sweep -count=1 -timeout 60m -v -all

chaos:
	go test ./lab/fleet -count=1 -timeout 6h -v -run '^TestChaos$$' -faults 5000

check-compatible:
	go run ./lab/cmd/compatible

record-release:
	go run ./lab/cmd/compatible -record

lint:
	"$$(go run ./lab/cmd/tool golangci-lint)" run

lint-workflows:
	"$$(go run ./lab/cmd/tool actionlint)" .github/workflows/*.yml

# This asks Go's vulnerability database, whose answer changes from day to day, so .ci/run leaves it out.
govulncheck:
	"$$(go run ./lab/cmd/tool govulncheck)" $(FLAGS) .

ci: can-run-lab
	.ci/run

# The lab loads no module itself, and a fresh CI machine may lack these.
kernel-modules:
	modprobe --all br_netfilter tun

# After sudo, bin/ goes back to the user, whose next make test writes there.
RETURN_BIN = trap : INT; trap '[ -z "$$SUDO_UID" ] || chown -R "$$SUDO_UID:$$SUDO_GID" bin' EXIT;

e2e: can-run-lab
	@$(RETURN_BIN) go test -tags e2e -count=1 -timeout 60m -parallel 6 -v -run '$(RUN)' -p 1 $(SCENARIOS)

# The scenarios that are too slow for CI. Their names begin with TestLong.
LONG_SCENARIOS ?= ./lab/e2e ./lab/e2e/nodes ./lab/e2e/release
e2e-long: can-run-lab
	@$(RETURN_BIN) go test -tags e2e,long -count=1 -timeout 60m -v -run '^TestLong.*$(RUN)' -p 1 $(LONG_SCENARIOS)

# The Gateway API's own suite. It rewrites docs/conformance-report.yaml, unless ONLY selects some of its tests.
conformance: can-run-lab
	@$(RETURN_BIN) ONLY='$(ONLY)' go test -tags e2e,long -count=1 -timeout 60m -v -run '^TestConformance$$' ./lab/e2e

# The demo marks its output with the time since now, and compiles each library once: see docs/lab.md.
demo: export TAILBRIDGE_STARTED := $(shell date +%s)
demo: export TAILBRIDGE_QUICK_BUILD ?= true
demo: bin/lab
	@$(RETURN_BIN) bin/lab demo

lab: bin/lab
	@$(RETURN_BIN) bin/lab up $(FLAGS)

lab-reload: bin/lab
	@$(RETURN_BIN) bin/lab reload

bench: can-run-lab
	@$(RETURN_BIN) go run ./lab/cmd/bench

# This comes before any compiling, which can take minutes.
.PHONY: can-run-lab bin/lab
can-run-lab:
	@[ "$$(uname -s)" = Linux ] && [ "$$(id -u)" = 0 ] || { \
	  echo 'The lab runs a real kubelet in namespaces of its own, so it needs Linux (a virtual machine will do) and root:'; \
	  echo '    sudo env "PATH=$$PATH" make $(MAKECMDGOALS)'; \
	  echo 'These work anywhere: make test, make build, and the nameserver on its own:'; \
	  echo '    bin/tailbridge --mode=nameserver --records-file deploy/examples/records.json'; \
	  exit 1; } >&2

# GOGC and QUICK_FLAGS speed up the compiler, as in lab/tools/golang.go.
QUICK_FLAGS = $(if $(filter 1 t T true True TRUE,$(TAILBRIDGE_QUICK_BUILD)),-gcflags='all=-N -l -dwarf=false')
bin/lab: can-run-lab
	@echo "Building the lab (minutes the first time, then seconds)"
	@(s=0; while sleep 1 && kill -0 $$$$ 2>/dev/null; do \
	    s=$$((s + 1)); [ $$((s % 15)) != 0 ] || printf '[%d:%02d] building the lab ...\n' $$((s / 60)) $$((s % 60)); \
	  done) & GOGC=400 GOMEMLIMIT=1500MiB go build $(QUICK_FLAGS) -ldflags='-s -w' -o $@ ./lab/cmd/lab
