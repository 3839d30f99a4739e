version: "2"
run:
  build-tags: [e2e]
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, misspell, nolintlint, unconvert, wastedassign]
  exclusions:
    presets: [std-error-handling]
  settings:
    forbidigo:
      forbid:
        - {pattern: '\.Skip(f|Now)?$', msg: "a skipped test fails CI"}
    # The import directions of docs/architecture.md.
    depguard:
      rules:
        everywhere:
          deny:
            - {pkg: tailscale.com/k8s-operator, desc: "Tailscale's operator is a peer, not a library"}
            - {pkg: tailscale.com/cmd, desc: "Tailscale's programs are run, not imported"}
            - {pkg: sigs.k8s.io/controller-runtime, desc: "subsys is the controller frame"}
        binary:
          files: ["!$test", "!**/lab/**"]
          deny:
            - {pkg: github.com/tailbridge/tailbridge/lab, desc: "the binary imports nothing of the lab"}
        leaves:
          files: ["**/api/*.go", "**/metrics/*.go", "!$test"]
          deny:
            - {pkg: github.com/tailbridge/tailbridge, desc: "api and metrics import nothing of ours"}
        subsys:
          list-mode: lax
          files: ["**/subsys/**", "!$test"]
          allow: [github.com/tailbridge/tailbridge/api, github.com/tailbridge/tailbridge/metrics, github.com/tailbridge/tailbridge/subsys]
          deny: &rooms
            - {pkg: github.com/tailbridge/tailbridge, desc: "rooms meet only through Kubernetes objects"}
        proxies:
          list-mode: lax
          files: ["**/proxies/**", "!$test"]
          allow: [github.com/tailbridge/tailbridge/api, github.com/tailbridge/tailbridge/metrics, github.com/tailbridge/tailbridge/subsys, github.com/tailbridge/tailbridge/proxies]
          deny: *rooms
        nodeports:
          list-mode: lax
          files: ["**/nodeports/**", "!$test", "!**/lab/**"]
          allow: [github.com/tailbridge/tailbridge/api, github.com/tailbridge/tailbridge/metrics, github.com/tailbridge/tailbridge/subsys, github.com/tailbridge/tailbridge/nodeports]
          deny: *rooms
        dnsconfig:
          list-mode: lax
          files: ["**/dns/dnsconfig/**", "!$test"]
          allow: [github.com/tailbridge/tailbridge/api, github.com/tailbridge/tailbridge/metrics, github.com/tailbridge/tailbridge/subsys, github.com/tailbridge/tailbridge/dns]
          deny: *rooms
        nameserver:
          list-mode: lax
          files: ["**/dns/**", "!**/dns/dnsconfig/**", "!$test", "!**/lab/**"]
          allow: [github.com/tailbridge/tailbridge/api, github.com/tailbridge/tailbridge/metrics, github.com/tailbridge/tailbridge/dns]
          deny: *rooms
        lab:
          list-mode: lax
          files: ["**/lab/**"]
          allow: [github.com/tailbridge/tailbridge/api, github.com/tailbridge/tailbridge/lab]
          deny:
            - {pkg: github.com/tailbridge/tailbridge, desc: "the lab runs the binary"}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
