// Package upstream runs Tailscale's own operator in a lab, unmodified and from its own chart. Benchmarks compare
// against it, migration tests start from it, and it shows that the lab's tailnet behaves as that operator
// expects.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tools"
)

const (
	// Release is the name that Tailscale's manual gives the Helm release.
	Release = "tailscale-operator"
	// Deployment is the operator's, and Pods selects its Pod.
	Deployment = "operator"
	Pods       = "app=operator"
	// Class is the default ProxyClass. Without it the operator has its proxies
	// pull their image, which a lab cannot do.
	Class = "lab"
)

const values = `
loginServer: %s
oauth: {clientId: %s, clientSecret: %s}
operatorConfig: {image: {repository: tailscale/k8s-operator, pullPolicy: IfNotPresent}, extraEnv: [{name: K8S_PROXY_IMAGE, value: %q}]}
proxyConfig: {firewallMode: %s, defaultProxyClass: %s}
apiServerProxyConfig: {allowImpersonation: "true"}
`

// ClassManifest defines Class.
const ClassManifest = `
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: ` + Class + `}
spec: {statefulSet: {pod: {tailscaleContainer: {imagePullPolicy: IfNotPresent}}}}
`

// Load puts the images of the operator and its nameserver into the lab, and
// returns the path of its packaged chart.
func Load(ctx context.Context, lab *cluster.Lab) (chart string, err error) {
	for _, program := range []string{"k8s-operator", "k8s-nameserver"} {
		spec, err := cluster.TailscaleImage(ctx, program)
		if err != nil {
			return "", err
		}
		if err := lab.LoadImage(ctx, "docker.io/tailscale/"+program+":"+tools.TailscaleVersion, spec); err != nil {
			return "", err
		}
	}
	dir, err := os.MkdirTemp(lab.Dir, "upstream-")
	if err != nil {
		return "", err
	}
	source, version := filepath.Join(dir, "chart"), strings.TrimPrefix(tools.TailscaleVersion, "v")
	if err := assembleChart(ctx, source); err != nil {
		return "", err
	}
	_, err = lab.Helm(ctx, "package", source, "--version", version, "--app-version", tools.TailscaleVersion, "--destination", dir)
	return filepath.Join(dir, Release+"-"+version+".tgz"), err
}

// assembleChart makes the released chart from the tailscale.com module, which
// keeps the CRDs apart. A release has them among its templates.
func assembleChart(ctx context.Context, dir string) error {
	deploy, err := tools.UpstreamFiles(ctx)
	if err != nil {
		return err
	}
	return errors.Join(
		os.CopyFS(dir, os.DirFS(filepath.Join(deploy, "chart"))),
		os.CopyFS(filepath.Join(dir, "templates"), os.DirFS(filepath.Join(deploy, "crds"))),
	)
}

// Install installs the chart that Load returned into a lab that has no operator,
// and waits until the operator is at work.
func Install(ctx context.Context, lab *cluster.Lab, chart string) error {
	return InstallWith(ctx, lab, chart)
}

// InstallWith is Install with more flags for Helm.
func InstallWith(ctx context.Context, lab *cluster.Lab, chart string, flags ...string) error {
	file := filepath.Join(filepath.Dir(chart), "lab-values.yaml")
	text := fmt.Appendf(nil, values, cluster.LoginServer, tailnet.ClientID, tailnet.ClientSecret, cluster.K8sProxyImage, lab.FirewallMode(), Class)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		return err
	}
	if _, err := lab.Helm(ctx, append([]string{"install", Release, chart, "--values", file}, flags...)...); err != nil {
		return err
	}
	// The operator's Pod has no readiness probe, so wait until the operator has accepted the ProxyClass.
	if err := lab.ApplyClass(ctx, ClassManifest); err != nil {
		return fmt.Errorf("%w\n%s", err, lab.DescribePods(ctx, cluster.Namespace, Pods))
	}
	return nil
}
