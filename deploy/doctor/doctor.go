// Package doctor examines an installation from outside, and says what is wrong
// and what to do. It changes nothing.
//
// It first reads everything into a snapshot, then checks that in pure functions.
package doctor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tailbridge/tailbridge/deploy/internal/bundle"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

// Command is the arguments of `tailbridge doctor`.
type Command struct {
	Subject   string        `arg:"" optional:"" name:"name" help:"What to examine: a tailnet name, address or URL, NAMESPACE/NAME or KIND/NAME of a Service, Ingress or Gateway, or the name of a ProxyGroup, Connector, Recorder or PeerRelay. Add :PORT to check a port too. The default is the whole installation."`
	Output    string        `short:"o" default:"text" enum:"text,json" help:"Format of the report: text or json."`
	Bundle    string        `placeholder:"FILE" help:"Also write a .tar.gz file for a bug report, with versions, findings, objects, events and logs. Credentials are removed from it."`
	NoTailnet bool          `help:"Do not call the Tailscale API. By default, doctor reads the operator's OAuth client from its Secret, and uses it to check the credentials and devices."`
	AllowHTTP bool          `name:"allow-http" help:"Send the OAuth client to a login server that uses plain HTTP. Without a certificate, nothing proves that this machine reaches the same server as the operator."`
	Timeout   time.Duration `default:"1m" help:"How long to try before giving up."`

	// ContextNamespace is the namespace of the kubeconfig's context. It is examined if the user may not read the whole cluster.
	ContextNamespace string `kong:"-"`
}

// Run prints the report, and returns an error if it has a fault.
func (c Command) Run(ctx context.Context, out io.Writer, cluster func() (*rest.Config, error), namespace string) error {
	about, err := parseSubject(c.Subject)
	if err != nil {
		return err
	}
	// Without this check, a forgotten file name would turn the name to examine into the file to replace.
	if name := strings.ToLower(c.Bundle); name != "" && !strings.HasSuffix(name, ".tar.gz") && !strings.HasSuffix(name, ".tgz") {
		return fmt.Errorf("--bundle: the file's name must end in .tar.gz or .tgz, and %q does not", c.Bundle)
	}
	found, err := c.examine(ctx, cluster, namespace, about)
	if err != nil {
		found.findings = []finding{fault("cluster", err.Error(),
			"Check --kubeconfig and --context. If you may read only one namespace, make it your context's namespace, or name an object in it: tailbridge doctor NAMESPACE/NAME")}
	}
	write := writeText
	if c.Output == "json" {
		write = writeJSON
	}
	if err := write(out, found.findings); err != nil {
		return err
	}
	var bundleErr error
	if c.Bundle != "" {
		if bundleErr = c.writeBundle(ctx, found); bundleErr == nil && c.Output != "json" {
			_, bundleErr = fmt.Fprintf(out, "\nWrote the bundle to %s. Read it before you share it.\n", c.Bundle)
		}
	}
	if n := faults(found.findings); n > 0 {
		return errors.Join(fmt.Errorf("found %s", count(n, "fault")), bundleErr)
	}
	return bundleErr
}

// An examination holds the findings, and what a bundle needs besides.
type examination struct {
	findings []finding
	source   bundle.Source
}

func (c Command) examine(ctx context.Context, connect func() (*rest.Config, error), namespace string, about subject) (found examination, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	cluster, err := inventory.Connect(connect)
	if err != nil {
		return found, err
	}
	found.source.Cluster = cluster
	read, err := cluster.Read(ctx, namespace, c.ContextNamespace, about.namespace())
	if err != nil {
		return found, err
	}
	s := &snapshot{Snapshot: read, port: about.port}
	found.source.Snapshot = read
	if about.name == "" {
		s.tailnet, s.account = c.readTailnet(ctx, s), readAccount(ctx, cluster, s)
		found.findings = s.overview()
		return found, nil
	}
	if s.namesAPIServerProxy(about.name) {
		found.findings = append(s.checkAPIServerProxy(), s.checkAPIServerProxyPort()...)
		return found, nil
	}
	p, notFound := s.find(about.name)
	if p = cmp.Or(s.machineParent(about.name), p); p == nil {
		if !isAddress(about.name) && strings.Contains(about.name, ".") && notFound.Check != checkOfAccess {
			notFound = cmp.Or(c.whyUnselected(ctx, s, about.name), notFound)
		}
		found.findings = []finding{notFound}
		return found, nil
	}
	if s.tailnet.skipped = "you may not read which tailnet it is in"; s.seesTailnetOf(p) {
		s.tailnet = c.readTailnetNamed(ctx, s, s.tailnetOf(p))
	}
	if err := readChain(ctx, cluster, s, p); err != nil {
		return found, err
	}
	found.findings, found.source.Only = s.chain(p), p
	return found, nil
}

// writeBundle has a timeout of its own, so that an examination which ran out of time still leaves a bundle.
func (c Command) writeBundle(ctx context.Context, found examination) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var report, archive bytes.Buffer
	err := writeJSON(&report, found.findings)
	if err == nil {
		err = bundle.Write(ctx, &archive, found.source, report.Bytes())
	}
	if err == nil {
		// WriteFile keeps the mode of a file that exists.
		if err = os.Chmod(c.Bundle, 0o600); err == nil || errors.Is(err, os.ErrNotExist) {
			err = os.WriteFile(c.Bundle, archive.Bytes(), 0o600)
		}
	}
	if err != nil {
		return fmt.Errorf("--bundle: %w", err)
	}
	return nil
}
