// Tailbridge connects a Kubernetes cluster to a Tailscale network.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	_ "golang.org/x/crypto/x509roots/fallback" // the image has no certificates of its own
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/cleanup"
	"github.com/tailbridge/tailbridge/deploy/completion"
	"github.com/tailbridge/tailbridge/deploy/doctor"
	"github.com/tailbridge/tailbridge/deploy/status"
	"github.com/tailbridge/tailbridge/dns"
	"github.com/tailbridge/tailbridge/dns/dnsconfig"
	"github.com/tailbridge/tailbridge/metrics"
	"github.com/tailbridge/tailbridge/nodeports"
	"github.com/tailbridge/tailbridge/proxies"
	"github.com/tailbridge/tailbridge/proxies/builtin"
	"github.com/tailbridge/tailbridge/subsys"
)

// version is set by the linker in a release.
var version string

type commandLine struct {
	Cluster clusterFlags `embed:"" group:"Cluster"`

	Serve      serveCommand       `cmd:"" default:"withargs" help:"Run the operator, a nameserver or a proxy, as --mode says. This is the default command."`
	Status     statusCommand      `cmd:"" help:"List everything that the cluster has on the tailnet, and whether it is ready."`
	Doctor     doctorCommand      `cmd:"" help:"Find what is wrong with the installation or with one name, and say how to fix it. This changes nothing."`
	Cleanup    cleanupCommand     `cmd:"" help:"List what an installation has left in the cluster and the tailnet. With --remove, remove it."`
	Completion completion.Command `cmd:"" help:"Print the completion script for bash, zsh or fish."`
	Version    versionCommand     `cmd:"" help:"Print the version."`
}

type clusterFlags struct {
	Kubeconfig string `placeholder:"PATH" help:"The kubeconfig file. The default is $KUBECONFIG, then ~/.kube/config, then the ServiceAccount of the Pod that this runs in."`
	Context    string `placeholder:"NAME" help:"The kubeconfig's context to use. The default is its current context."`
	Namespace  string `short:"n" env:"OPERATOR_NAMESPACE" default:"tailscale" help:"The namespace that the operator and its proxies run in."`
}

func (f clusterFlags) namespace() string { return api.CanonicalName(f.Namespace) }

func (f clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.Kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: strings.TrimSpace(f.Context)})
}

// contextNamespace is the namespace that kubectl would use. If the kubeconfig is unusable, config says why.
func (f clusterFlags) contextNamespace() string {
	namespace, _, _ := f.loader().Namespace()
	return namespace
}

func (f clusterFlags) config() (*rest.Config, error) {
	config, err := f.loader().ClientConfig()
	switch files := os.Getenv(clientcmd.RecommendedConfigPathEnvVar); {
	case clientcmd.IsEmptyConfig(err) && f.Kubeconfig == "" && files != "":
		return nil, fmt.Errorf("no cluster: KUBECONFIG is %q, which does not exist or selects no cluster", files)
	case clientcmd.IsEmptyConfig(err):
		return nil, errors.New("no cluster: give --kubeconfig, set KUBECONFIG, or run in a Pod")
	case err != nil:
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config.UserAgent = "tailbridge/" + currentVersion()
	return config, nil
}

type serveCommand struct {
	Mode string `placeholder:"MODE" help:"What to run: operator, nameserver or proxy."`

	Telemetry  metrics.Options   `embed:"" group:"All modes"`
	Operator   subsys.Options    `embed:"" group:"Operator"`
	Proxies    proxies.Options   `embed:"" group:"Operator"`
	DNSConfig  dnsconfig.Options `embed:"" group:"Operator"`
	Nameserver dns.Options       `embed:"" group:"Nameserver"`
	Proxy      builtin.Options   `embed:"" group:"Proxy"`
}

func (c *serveCommand) Run(ctx context.Context, cluster clusterFlags) error {
	mode := strings.ToLower(strings.TrimSpace(c.Mode))
	if mode != "operator" && mode != "nameserver" && mode != "proxy" {
		return fmt.Errorf("--mode: %q is not operator, nameserver or proxy; see tailbridge --help", c.Mode)
	}
	telemetry, err := metrics.Start(ctx, c.Telemetry, mode, currentVersion())
	if err != nil {
		return err
	}
	defer telemetry.Close()
	switch mode {
	case "nameserver":
		return dns.Run(ctx, c.Nameserver, telemetry, cluster.namespace(), cluster.config)
	case "proxy":
		return builtin.Run(ctx, c.Proxy, telemetry, cluster.namespace(), cluster.config)
	}
	// The operator mostly waits. More threads would spend a fifth of its CPU time on waking each other.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	// Most of its heap is caches, and Go's default would let the heap grow to twice their size.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	config, err := cluster.config()
	if err != nil {
		return err
	}
	operator, err := subsys.New(c.Operator, config, cluster.namespace(), telemetry)
	if err != nil {
		return err
	}
	c.DNSConfig.LogLevel, c.DNSConfig.LogFormat = c.Telemetry.LogLevel, c.Telemetry.LogFormat
	c.Proxies.Image, c.Proxies.ImagePullSecrets = c.DNSConfig.Image, strings.Join(c.DNSConfig.ImagePullSecrets, " ")
	nodeports.Register(operator)
	if err := errors.Join(proxies.Register(ctx, operator, c.Proxies), dnsconfig.Register(operator, c.DNSConfig)); err != nil {
		return err
	}
	return operator.Run(ctx)
}

type statusCommand struct{ status.Command }

// Run takes -n as kubectl does, for the namespace to show. The flag's default and variable are the operator's namespace, so they do not count.
func (c statusCommand) Run(ctx context.Context, cluster clusterFlags, line *kong.Context) error {
	if hasFlag(line, "namespace") {
		if c.Namespace = cluster.namespace(); c.Namespace == "" {
			return errors.New("--namespace is empty; leave it out to show every namespace")
		}
	}
	c.ContextNamespace = cluster.contextNamespace()
	return c.Command.Run(ctx, os.Stdout, os.Stderr, cluster.config)
}

// hasFlag reports whether a flag was typed on the command line.
func hasFlag(line *kong.Context, name string) bool {
	return slices.ContainsFunc(line.Path, func(given *kong.Path) bool { return given.Flag != nil && given.Flag.Name == name })
}

// printHelp describes -n as status takes it, if that is the command.
func printHelp(options kong.HelpOptions, line *kong.Context) error {
	for _, flag := range line.Model.Flags {
		if flag.Name == "namespace" && line.Selected() != nil && line.Selected().Name == "status" {
			flag.Help, flag.PlaceHolder = "Show only the objects in this namespace.", "NAME"
			flag.HasDefault, flag.Tag.Envs = false, nil
		}
	}
	return kong.DefaultHelpPrinter(options, line)
}

type doctorCommand struct {
	doctor.Command
	OperatorNamespace string `placeholder:"NAME" help:"The operator's namespace, as for status. It takes the place of --namespace."`
}

func (c doctorCommand) Run(ctx context.Context, cluster clusterFlags, line *kong.Context) error {
	if c.Bundle == "" && hasFlag(line, "bundle") {
		return errors.New("--bundle is empty; give the name of a file, such as bundle.tar.gz")
	}
	c.ContextNamespace = cluster.contextNamespace()
	return c.Command.Run(ctx, os.Stdout, cluster.config, cmp.Or(api.CanonicalName(c.OperatorNamespace), cluster.namespace()))
}

type cleanupCommand struct {
	Options cleanup.Options `embed:""`
}

func (c *cleanupCommand) Run(ctx context.Context, cluster clusterFlags) error {
	return cleanup.Run(ctx, c.Options, os.Stdout, cluster.namespace(), cluster.config)
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println("tailbridge", currentVersion())
	return err
}

func currentVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "(devel)" {
		return cmp.Or(version, build.Main.Version, "devel")
	}
	return cmp.Or(version, "devel")
}

// splitShortFlags turns -o=json into -o json, because kubectl accepts both and the parser only the second.
func splitShortFlags(args []string) (split []string) {
	for _, arg := range args {
		if flag, value, found := strings.Cut(arg, "="); found && (flag == "-n" || flag == "-o") {
			split = append(split, flag, value)
		} else {
			split = append(split, arg)
		}
	}
	return split
}

func main() {
	// An empty variable counts as unset, as it does for Tailscale's operator.
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.TrimSpace(value) == "" {
			_ = os.Unsetenv(name)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	program, name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"), "tailbridge"
	if program == "kubectl-tailbridge" {
		name = "kubectl tailbridge"
	}
	var line commandLine
	parser := kong.Must(&line, kong.Name(name), kong.BindTo(ctx, (*context.Context)(nil)), kong.Help(printHelp),
		kong.Description("Connects a Kubernetes cluster to a Tailscale network."))
	if asked, err := completion.Answer(parser.Model, os.Stdout, program, os.Args[1:]); asked {
		parser.FatalIfErrorf(err)
		return
	}
	command, err := parser.Parse(splitShortFlags(os.Args[1:]))
	parser.FatalIfErrorf(err)
	parser.FatalIfErrorf(command.Run(line.Cluster))
}
