package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/image"
	"github.com/tailbridge/tailbridge/lab/internal/gatewayapi"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
	"github.com/tailbridge/tailbridge/lab/tools"
)

const (
	fewRoutes     = 5
	gatewayRounds = 7
	traefikImage  = "lab.test/traefik:1"

	gatewayManifest = `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: %[1]s, annotations: {tailscale.com/hostname: %[1]s}},
  spec: {gatewayClassName: tailscale, listeners: [{name: http, protocol: HTTP, port: 80}, {name: https, protocol: HTTPS, port: 443}]}}`
	routeManifest = `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %[1]s-%[2]d},
  spec: {parentRefs: [{name: %[1]s}], rules: [{matches: [{path: {value: /app%[2]d}}], backendRefs: [{name: backend, port: 80}]}]}}`
	backendManifests = `{apiVersion: v1, kind: Pod, metadata: {name: backend, labels: {app: backend}}, spec: {containers: [{name: probe, image: "` + cluster.ProbeImage + `"}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: backend}, spec: {selector: {app: backend}, ports: [{port: 80}]}}`
	traefikManifests = `{apiVersion: v1, kind: Pod, metadata: {name: traefik, labels: {app: traefik}}, spec: {containers: [{name: traefik, image: "` + traefikImage + `", args: [
  --entrypoints.http.address=:80, --entrypoints.https.address=:443, --entrypoints.https.http.tls=true, --providers.file.filename=/routes.yaml, --global.checknewversion=false]}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: traefik, annotations: {tailscale.com/expose: "true", tailscale.com/hostname: traefik}},
  spec: {selector: {app: traefik}, ports: [{name: http, port: 80}, {name: https, port: 443}]}}`
)

// gateway compares Traefik, a Gateway with few routes and a Gateway with many, and prints a separate table. It
// measures the three in alternating rounds.
func (t *trial) gateway(ctx context.Context) error {
	laptop, err := t.StartMachine(ctx, machine.Spec{Hostname: t.namespace})
	if err != nil {
		return err
	}
	defer laptop.Close()
	removePolicy, err := t.Admin().AddPolicy(ctx, `"grants": [{"src": ["autogroup:member"], "dst": ["tag:k8s"], "ip": ["*"]}]`)
	if err != nil {
		return err
	}
	defer removePolicy()
	if err := errors.Join(t.startGateways(ctx), t.startTraefik(ctx)); err != nil {
		return err
	}
	fmt.Printf("\n### Gateways\n\n| Measure | Traefik behind Tailscale's image, %d routes | Gateway, %[1]d routes | Gateway, %d routes |\n|---|--:|--:|--:|\n", fewRoutes, t.options.Routes)
	for _, scheme := range []string{"http", "https"} {
		samples := map[string][]float64{}
		for i := range gatewayRounds {
			for _, name := range []string{"traefik", "few", "many"} {
				url := scheme + "://" + name + "." + tailnet.Domain + fmt.Sprint("/app", i%fewRoutes, "/page")
				if err := cluster.Poll(ctx, func(ctx context.Context) error { return fetch(ctx, laptop, url) }); err != nil {
					return err
				}
				rate, err := requestRate(ctx, laptop, url, 32, round)
				if err != nil {
					return err
				}
				fmt.Fprintf(os.Stderr, "  %s: %.0f\n", url, rate)
				samples[name] = append(samples[name], rate)
			}
		}
		theirs, few, many := median(samples["traefik"]), median(samples["few"]), median(samples["many"])
		fmt.Printf("| %s requests a second, 32 connections | %.0f | %.0f (%.2f of Traefik's)%s | %.0f (a request costs %.2f)%s |\n",
			strings.ToUpper(scheme), theirs, few, few/theirs, missedIf(few <= theirs), many, few/many, missedIf(few/many > 1.1))
	}
	few, fewErr := t.routeLatency(ctx, laptop, "few", fewRoutes)
	many, manyErr := t.routeLatency(ctx, laptop, "many", t.options.Routes)
	fmt.Printf("| A new route: ms until it answers, the worst of 5 | | %d%s | %d%s |\n", few, missedIf(few > 1000), many, missedIf(many > 1000))
	return errors.Join(fewErr, manyErr, t.removeRoutes(ctx))
}

// removeRoutes keeps the routes out of the operator's caches in later parts. The API server ends a call after a
// minute, so it can take several.
func (t *trial) removeRoutes(ctx context.Context) error {
	return cluster.Poll(ctx, func(ctx context.Context) error {
		_, err := t.Kubectl(ctx, "delete", "--raw", "/apis/gateway.networking.k8s.io/v1/namespaces/"+t.namespace+"/httproutes")
		return err
	})
}

func fetch(ctx context.Context, from *machine.Machine, url string) error {
	_, err := process.Get(ctx, from.HTTPClient(), url)
	return err
}

func (t *trial) applyText(ctx context.Context, text string) error {
	_, err := t.Manifests.Apply(ctx, t.namespace, []byte(text))
	return err
}

// startGateways returns once every route has its status, so that the operator is idle during the measurement.
func (t *trial) startGateways(ctx context.Context) error {
	crds, err := gatewayapi.CRDs(ctx)
	if err != nil {
		return err
	}
	for _, text := range []string{string(crds), gatewayapi.Class, backendManifests, fmt.Sprintf(gatewayManifest, "few"), fmt.Sprintf(gatewayManifest, "many"), fmt.Sprintf(routeManifest, "few", 0)} {
		if err := cluster.Poll(ctx, func(ctx context.Context) error { return t.applyText(ctx, text) }); err != nil {
			return err
		}
	}
	var creations errgroup.Group
	creations.SetLimit(8)
	for name, count := range map[string]int{"few": fewRoutes, "many": t.options.Routes} {
		for i := range count {
			creations.Go(func() error { return t.applyText(ctx, fmt.Sprintf(routeManifest, name, i)) })
		}
	}
	return errors.Join(creations.Wait(), cluster.Poll(ctx, func(ctx context.Context) error {
		time.Sleep(10 * time.Second) // the listing is large
		controllers, err := t.Kubectl(ctx, "get", "httproutes", "--namespace", t.namespace, "--output", "jsonpath={.items[*].status.parents[0].controllerName}")
		if reported := len(strings.Fields(controllers)); reported < fewRoutes+t.options.Routes {
			return errors.Join(err, fmt.Errorf("only %d routes have a status", reported))
		}
		return nil
	}))
}

// startTraefik runs Traefik with the same routes in a config file. They lead straight to the backend's Pod, as
// they would with Traefik's own Gateway provider.
func (t *trial) startTraefik(ctx context.Context) error {
	program, programErr := tools.File(ctx, "traefik")
	ca, caErr := cluster.Authority()
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	backend, backendErr := t.Kubectl(ctx, "get", "pod", "backend", "--namespace", t.namespace, "--output", "jsonpath={.status.podIP}")
	if err := errors.Join(programErr, caErr, keyErr, backendErr); err != nil {
		return err
	}
	chain, signErr := ca.Sign("traefik."+tailnet.Domain, key.Public(), 24*time.Hour)
	der, encodeErr := x509.MarshalPKCS8PrivateKey(key)
	config := fmt.Sprintf("tls: {certificates: [{certFile: %q, keyFile: %q}]}\nhttp:\n  services: {backend: {loadBalancer: {servers: [{url: %q}]}}}\n  routers:\n",
		chain, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), "http://"+strings.TrimSpace(backend))
	for i := range fewRoutes {
		config += fmt.Sprintf("    app%d: {rule: \"Path(`/app%[1]d`) || PathPrefix(`/app%[1]d/`)\", service: backend}\n", i)
	}
	files := []image.File{{Path: "/traefik", Source: program}, {Path: "/routes.yaml", Content: []byte(config), Mode: 0o644}}
	loader, loaderErr := loaderOf(program)
	if loader != "" {
		files = append(files, image.File{Path: loader, Source: loader})
	}
	return errors.Join(signErr, encodeErr, loaderErr, t.LoadImage(ctx, traefikImage, image.Spec{Files: files, Entrypoint: []string{"/traefik"}}), t.applyText(ctx, traefikManifests))
}

// loaderOf returns the dynamic loader that a program names, or "". conda-forge's Traefik needs one, but no library.
func loaderOf(program string) (string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	section := file.Section(".interp")
	if section == nil {
		return "", nil
	}
	path, err := section.Data()
	return strings.TrimRight(string(path), "\x00"), err
}

func (t *trial) routeLatency(ctx context.Context, from *machine.Machine, gateway string, has int) (worst int64, err error) {
	var samples []int64
	for i := has; i < has+5; i++ {
		time.Sleep(2 * time.Second)
		begun := time.Now()
		err = errors.Join(err, t.applyText(ctx, fmt.Sprintf(routeManifest, gateway, i)),
			await(ctx, func() error { return fetch(ctx, from, fmt.Sprint("http://", gateway, ".", tailnet.Domain, "/app", i)) }))
		samples = append(samples, time.Since(begun).Milliseconds())
	}
	return slices.Max(samples), err
}
