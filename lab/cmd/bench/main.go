// Bench measures tailbridge beside its peers, and prints the tables of
// docs/performance.md. Progress goes to standard error.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/dnsbench"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
	"github.com/tailbridge/tailbridge/lab/upstream"
)

type options struct {
	Parts     []string `enum:"nameserver,nodeports,dedicated,reaction,group,scale,machines,runtimes,idle,gateway,groups,recovery" default:"nameserver,nodeports,dedicated,reaction,group,scale,machines,runtimes,idle,gateway,groups,recovery" help:"What to measure: ${enum}."`
	Operators []string `enum:"tailscale,one,two" default:"tailscale,one,two" help:"Which operators to measure: Tailscale's operator, and ours with one or two replicas."`
	Services  int      `default:"300" help:"Services in the parts dedicated and group."`
	Scale     int      `default:"3000" help:"Services in the part scale."`
	Machines  []int    `default:"500,5000" help:"Sizes of the fleet in the part machines, each on a fresh installation."`
	Groups    int      `default:"10" help:"Egress groups in the part groups, with 1,000 Services on each."`
	Routes    int      `default:"5000" help:"Routes of the large Gateway in the part gateway."`
	Samples   int      `default:"4" help:"Samples in the part reaction, 15 s apart."`
	Restarts  bool     `default:"true" negatable:"" help:"End the part dedicated by interrupting the operator."`
	Quick     bool     `help:"Shorten the part nameserver to a smoke test."`
	Profile   string   `type:"existingdir" placeholder:"DIR" help:"Save profiles of our operator here in the parts dedicated, scale, machines and groups. Their times then come out up to 5 s longer."`
	Shared    bool     `help:"Use the lab that make lab runs, and wipe what is in it, instead of a new one."`
}

func (o options) Validate() error {
	if o.Services < 1 || o.Scale < 1 || o.Samples < 1 || o.Groups < 2 {
		return errors.New("--services, --scale and --samples must be at least 1, and --groups at least 2")
	}
	return nil
}

func main() {
	var o options
	kong.Parse(&o, kong.Name("bench"), kong.Description("Measures tailbridge beside its peers. The full run takes 50 to 75 minutes."))
	status := 0
	// This program runs a second time inside the lab, for the other parts.
	if os.Getenv(process.HostNetworkVariable) == "" {
		fmt.Printf("Measured on %s with %s, %s.\n\n", time.Now().Format(time.DateOnly), hardware(), runtime.Version())
		if slices.Contains(o.Parts, "nameserver") {
			status = exitStatus(dnsbench.Run(context.Background(), os.Stdout, o.Quick))
		}
		if slices.Contains(o.Parts, "nodeports") {
			status = max(status, exitStatus(nodePorts(context.Background())))
		}
	}
	for _, lab := range []cluster.Options{{Name: "bench", Bare: true, Lean: true}, {Name: "bench", Bare: true, Workers: 3}} {
		if o.Shared {
			lab.Name = cluster.Shared
		}
		if len(o.partsFor(lab.Workers)) > 0 {
			status = max(status, cluster.Main(lab, func(l *cluster.Lab) int { return exitStatus(compare(context.Background(), l, o)) }))
			if cluster.Inside() {
				break
			}
		}
	}
	os.Exit(status)
}

func exitStatus(err error) int {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func hardware() string {
	text, _ := os.ReadFile("/proc/cpuinfo") // the model name is optional
	_, model, _ := strings.Cut(string(text), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	return fmt.Sprintf("%d cores (%s)", runtime.NumCPU(), strings.TrimSpace(model+" "+runtime.GOARCH))
}

// A part is one experiment. It runs once for each of its operators, on a fresh installation.
type part struct {
	name      string
	operators []operator
	measure   func(*trial, context.Context) error
	workers   int // of the lab that it needs
}

var parts = []part{
	{"dedicated", []operator{theirs, oursAlone, oursPaired}, (*trial).dedicated, 0},
	{"reaction", []operator{theirs, oursPaired}, (*trial).reaction, 0},
	{"group", []operator{theirs, oursPaired}, (*trial).group, 0},
	{"scale", []operator{oursPaired}, (*trial).scale, 0},
	{"machines", []operator{oursPaired}, (*trial).machines, 0},
	{"runtimes", []operator{oursPaired}, (*trial).runtimes, 0},
	{"idle", []operator{oursPaired}, (*trial).idle, 0}, // before gateway, whose Gateways stay in the cluster
	{"gateway", []operator{oursPaired}, (*trial).gateway, 0},
	{"groups", []operator{oursPaired}, (*trial).groups, 0}, // last in its lab, because deleting its Services takes minutes
	{"recovery", []operator{theirs, oursPaired}, (*trial).recovery, 3},
}

func (o options) partsFor(workers int) []part {
	return slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return p.workers != workers || !slices.Contains(o.Parts, p.name) })
}

// trialLimit ends a trial that is stuck, so that the remaining trials still run.
const trialLimit = 15 * time.Minute

func compare(ctx context.Context, lab *cluster.Lab, o options) error {
	packaged, err := lab.Package(ctx)
	if err != nil {
		return err
	}
	release, err := lab.Reserve(ctx, true)
	if err != nil {
		return err
	}
	defer release()
	chart, err := upstream.Load(ctx, lab)
	if err = errors.Join(err, lab.LoadPackage(ctx, packaged)); err != nil {
		return err
	}
	results := &table{}
	// Most trials make plain HTTP requests to machines.
	removePolicy, err := lab.Admin().AddPolicy(ctx, `"grants": [{"src": ["tag:k8s"], "dst": ["tag:ledger", "autogroup:member"], "ip": ["tcp:80"]}]`)
	if err != nil {
		return err
	}
	defer removePolicy()
	for _, part := range o.partsFor(lab.Workers) {
		for _, operator := range part.operators {
			if !slices.Contains(o.Operators, operator.flag) {
				continue
			}
			t := &trial{Lab: lab, options: o, operator: operator, results: results}
			what := part.name + " with " + operator.title
			if failure := tools.Step(what, func() error { return t.run(ctx, chart, part.measure) }); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", what, failure))
			}
		}
	}
	if len(results.rows) > 0 {
		fmt.Print("\n### Operators\n\n", results)
	}
	if o.Shared {
		err = errors.Join(err, lab.Clear(ctx), lab.InstallWithDNS(ctx))
	}
	return err
}
