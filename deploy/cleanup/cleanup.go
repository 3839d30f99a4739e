// Package cleanup lists what an installation has left in the cluster and the tailnet, and removes it on request.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
)

// Command is the flags of `tailbridge cleanup`.
type Command struct {
	Remove         bool          `help:"Remove what is listed. Without it nothing changes."`
	FinalizersOnly bool          `xor:"scope" help:"Only release finalizers, which needs no Tailscale credentials and leaves the proxies running."`
	NoCluster      bool          `xor:"scope" help:"The cluster is gone: find its devices by --installation-tag and its Tailscale Services by --operator-id."`
	OperatorID     string        `placeholder:"ID" help:"The installation's ID in the owner annotation of Tailscale Services (default: the one stored in the cluster)."`
	Timeout        time.Duration `default:"10m" help:"When to give up. Running the command again carries on."`
}

// Installation says which one to clean up after, and how to reach it.
type Installation struct {
	// Cluster is not called with --no-cluster.
	Cluster   func() (*rest.Config, error)
	Namespace string
	Tag       string
	Tailnet   tailnet.Options
}

// A run is one use of the command.
type run struct {
	Command
	tag     string
	cluster *cluster        // nil with --no-cluster
	tailnet *tailnet.Client // nil with --finalizers-only
}

// Run prints a line for each leftover, and with --remove removes those that are proven to be the installation's.
func (c Command) Run(ctx context.Context, out io.Writer, installation Installation) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	r, err := c.connect(installation)
	if err != nil {
		return err
	}
	planned, err := r.plan(ctx)
	if err != nil {
		return err
	}
	if err := planned.print(out); err != nil {
		return err
	}
	switch {
	case planned.changes() == 0:
		fmt.Fprintln(out, "Nothing to remove.")
	case !c.Remove:
		fmt.Fprintf(out, "Nothing was changed. --remove carries out %d of these.\n", planned.changes())
	default:
		if err := r.carryOut(ctx, out, planned); err != nil {
			return fmt.Errorf("%w\nrun the command again to carry on", err)
		}
		fmt.Fprintln(out, "Done.")
	}
	return nil
}

func (c Command) connect(installation Installation) (r *run, err error) {
	c.OperatorID = strings.TrimSpace(c.OperatorID)
	r = &run{Command: c}
	if strings.TrimSpace(installation.Tag) != "" {
		tags, err := api.ParseTags(installation.Tag)
		if err != nil || len(tags) != 1 {
			return nil, fmt.Errorf("--installation-tag takes one tag, such as tag:k8s-lisbon, not %q", installation.Tag)
		}
		r.tag = tags[0]
	}
	if c.NoCluster && r.tag == "" && c.OperatorID == "" {
		return nil, errors.New("--no-cluster needs --installation-tag or --operator-id: nothing else in a tailnet proves which cluster made it")
	}
	if !c.FinalizersOnly {
		if r.tailnet, err = tailnet.New(installation.Tailnet, nil); err != nil {
			return nil, fmt.Errorf("%w (--finalizers-only needs none)", err)
		}
	}
	if !c.NoCluster {
		config, err := installation.Cluster()
		if err != nil {
			return nil, err
		}
		if r.cluster, err = newCluster(config, installation.Namespace); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *run) plan(ctx context.Context) (steps, error) {
	found, err := r.survey(ctx)
	if err != nil {
		return nil, err
	}
	return found.plan()
}

func (r *run) survey(ctx context.Context) (found findings, err error) {
	if r.cluster != nil {
		if found, err = r.cluster.survey(ctx); err != nil {
			return found, err
		}
	}
	found.tag, found.finalizersOnly = r.tag, r.FinalizersOnly
	if r.OperatorID != "" {
		found.operatorID = r.OperatorID
	}
	if r.tailnet == nil {
		return found, nil
	}
	if found.devices, err = r.tailnet.Devices(ctx); err != nil {
		return found, err
	}
	if found.keys, err = r.tailnet.Keys(ctx); err != nil {
		return found, err
	}
	// Only groups need the scope for Services, or a control server that has them.
	found.services, err = r.tailnet.Services(ctx)
	if refusal, ok := errors.AsType[*tailnet.Error](err); ok && (refusal.Status == http.StatusForbidden || refusal.Status == http.StatusNotFound) {
		found.servicesHidden, err = err, nil
	}
	return found, err
}

func (p steps) print(out io.Writer) error {
	if len(p) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ACTION\tKIND\tNAME\tWHY")
	for _, s := range p {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", s.action, s.kind, s.name, s.why)
	}
	fmt.Fprintln(table)
	return table.Flush()
}
