package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailbridge/tailbridge/lab/tools"
)

func TestMistakesAreNamedBeforeAnyCall(t *testing.T) {
	binary, err := tools.Tailbridge(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	const unreachable = `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "https://cluster.invalid"}}]}`
	if err := os.WriteFile(kubeconfig, []byte(unreachable), 0o600); err != nil {
		t.Fatal(err)
	}
	operator := "--mode=Operator --metrics-listen= --kubeconfig=" + kubeconfig
	for _, tc := range []struct{ args, env, want string }{
		{args: "", want: "is not operator, nameserver or proxy"},
		{args: "--mode=operator --metrics-listen=", want: "no cluster"},
		{args: operator, want: "no Tailscale credentials"},
		{args: operator, env: "PROXY_TAGS=", want: "no Tailscale credentials"}, // an empty variable is unset
		{args: operator, env: "PROXY_TAGS=k8s", want: `--proxy-tags: "k8s" is not a tag`},
		{args: operator, env: "PROXY_FIREWALL_MODE=ebpf", want: `"ebpf" is not auto`},
		{args: operator, env: "APISERVER_PROXY=yes", want: `"yes" is not true, noauth or false`},
		{args: operator, env: "AUTH_PROXY=true OPERATOR_INITIAL_TAGS=k8s", want: `--apiserver-proxy-tags: "k8s" is not a tag`},
		{args: operator, env: "PROXY_DEFAULT_RUNTIME=userspace", want: `"userspace" is not tailscale or builtin`},
		{args: operator, env: "PROXY_DEFAULT_RUNTIME=Builtin", want: "needs --image"},
		{args: "--mode=proxy --metrics-listen=", want: "the operator starts proxies"},
		{args: "status --context=other --kubeconfig=" + kubeconfig, want: `context "other" does not exist`},
		{args: "status -n shop -A", want: "cannot be used together"},
		{args: "-n shop status -A", want: "cannot be used together"},
		{args: "status -A", env: "OPERATOR_NAMESPACE=ts", want: "no cluster"}, // the variable selects no objects
		{args: "status --namespace=", want: "--namespace is empty"},
		{args: "status -o=json -n=shop -A", want: "cannot be used together"},
		{args: "status", env: "KUBECONFIG=/no/such/file", want: `KUBECONFIG is "/no/such/file"`},
		{args: "doctor --bundle shop/wiki", want: "must end in .tar.gz"},
		{args: "doctor --bundle=", want: "--bundle is empty"},
		{args: "doctor --operator-namespace=ts", want: "no cluster"},
		{args: "status shop/wiki", want: "give its namespace with -n"},
		{args: "status --wait --timeout=-1s", want: "is negative"},
		{args: "doctor wiki.example.ts.net:ssh", want: "a port from 1 to 65535"},
		{args: operator + " --installation-tag=tag:a,tag:b", want: "is not one tag"},
	} {
		cmd := exec.Command(binary, strings.Fields(tc.args)...)
		cmd.Env = append(strings.Fields(tc.env), "HOME="+t.TempDir())
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), tc.want) {
			t.Errorf("%s tailbridge %s: got %v and %q, want a failure with %q", tc.env, tc.args, err, out, tc.want)
		}
	}
}

// installed returns a function that runs a shell script with tailbridge, kubectl and the plugin's two links in its PATH.
func installed(t *testing.T) func(script string) string {
	binary, err := tools.Tailbridge(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	err = os.WriteFile(filepath.Join(dir, "kubeconfig"), []byte(`{apiVersion: v1, kind: Config, contexts: [{name: east}, {name: west}]}`), 0o600)
	for name, target := range map[string]string{"tailbridge": binary, "kubectl-tailbridge": binary, "kubectl_complete-tailbridge": binary, "kubectl": tools.Must(t, "kubectl")} {
		err = errors.Join(err, os.Symlink(target, filepath.Join(dir, name)))
	}
	if err != nil {
		t.Fatal(err)
	}
	return func(script string) string {
		cmd := exec.Command("sh", "-c", script)
		cmd.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir, "KUBECONFIG=" + filepath.Join(dir, "kubeconfig"), "COLUMNS=400"}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v:\n%s", script, err, out)
		}
		return string(out)
	}
}

func TestHelpAndCompletionAloneAndUnderKubectl(t *testing.T) {
	run := installed(t)
	for _, tc := range []struct{ script, want, unwanted string }{
		{"tailbridge doctor --help", "The namespace that the operator and its proxies run in ($OPERATOR_NAMESPACE)", "kubectl"},
		{"tailbridge status --help", "Show only the objects in this namespace.", `-n, --namespace="tailscale"`},
		{"kubectl tailbridge status --help", "Usage: kubectl tailbridge status", "Usage: tailbridge"},
		{"kubectl __complete tailbridge st", "status\tList everything", "doctor"},
		{"kubectl __complete tailbridge status -o ''", "table\nwide\njson\nyaml\n:4\n", "text"},
		{"kubectl __complete tailbridge doctor --b", "--bundle", "--wait"},
		{"tailbridge __complete doctor --bundle ''", ":0\n", ":4"}, // the shell offers files
		{"tailbridge __complete status --context ''", "east\nwest\n:4\n", ":0"},
		{"tailbridge __complete completion ''", "bash\nzsh\nfish\n", "powershell"},
		{"tailbridge completion bash", "-F __start_tailbridge tailbridge", "compdef"},
		{"tailbridge completion zsh", "#compdef tailbridge", "complete -c"},
		{"tailbridge completion fish", "complete -c tailbridge", "compdef"},
	} {
		if out := run(tc.script); !strings.Contains(out, tc.want) || strings.Contains(out, tc.unwanted) {
			t.Errorf("%s: want %q and not %q in:\n%s", tc.script, tc.want, tc.unwanted, out)
		}
	}
}
