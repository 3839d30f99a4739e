//go:build e2e && long

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/internal/released/install"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/upstream"
)

func TestLongHangInProxiesThatTheReleaseMade(t *testing.T) {
	s := beginWithoutOperator(t)
	s.Must(install.Release(s.Ctx, s.Lab))
	hangAfter(s, func() { s.Must(s.Lab.Install(s.Ctx)) })
}

func TestLongHangInProxiesThatTailscalesOperatorMade(t *testing.T) {
	s := beginWithoutOperator(t)
	chart, err := upstream.Load(s.Ctx, s.Lab)
	s.Must(errors.Join(err, upstream.Install(s.Ctx, s.Lab, chart)))
	hangAfter(s, func() {
		guide := readMigrationGuide(s, chart)
		for _, step := range []string{"2. Install tailbridge beside it", "3. Stop Tailscale's operator"} {
			guide.follow(step)
		}
	})
}

// hangAfter has another operator create a dedicated proxy and a group, lets tailbridge take them over, and follows
// doctor's advice.
func hangAfter(s *scenario.Scenario, takeOver func()) {
	wiki, machine := applyExposed(s, "wiki"), s.Machine("ledger")
	group, ledger := applyEgressGroup(s)
	s.Backend("wiki")
	old := append(wiki.AwaitPods(1), group.AwaitPods(2)...)
	takeOver()
	wiki.AwaitTrue(api.ConditionProxyReady)
	ledger.AwaitTrue(api.ConditionEgressReady, "every replica")
	s.Must(s.NotRestarted(old...)())

	aboutProbes := func(f doctorFinding) bool { return f.Check == "probes" }
	findings := askDoctor(s, "")
	i := slices.IndexFunc(findings, aboutProbes)
	if i < 0 {
		s.Fatalf("doctor lists no proxy without probes: %+v", findings)
	}
	s.Must(scenario.Contains(findings[i].Message, wiki.Child("StatefulSet").Name, group.Name))
	_, command, _ := strings.Cut(findings[i].Fix, "\n")
	shell := exec.Command("sh", "-ec", command)
	shell.Dir = readGuide(s, "rollouts.md").dir
	shell.Env = append(os.Environ(), "PATH="+shell.Dir+":"+os.Getenv("PATH"))
	_, err := process.Output(shell)
	s.Must(err)
	replicas := awaitReplaced(s, group, 2, old...)
	s.Within(rollout, "doctor lists none", func() error { return scenario.Equal(slices.ContainsFunc(askDoctor(s, ""), aboutProbes), false) })

	hung := append(wiki.AwaitPods(1), replicas[0])
	for _, pod := range hung {
		hang(s, pod)
	}
	wiki.AwaitFalse(api.ConditionProxyReady, "has stopped answering")
	for _, pod := range hung {
		s.Eventually("the kubelet restarts "+pod.Name, scenario.Fails(s.NotRestarted(pod)))
	}
	s.Eventually("the dedicated proxy carries traffic", machine.Fetches("http://"+s.FQDN("wiki"), "wiki 8080"))
	ledger.AwaitTrue(api.ConditionEgressReady, "every replica")
	s.Eventually("and so does the group", s.Client().Echoes("tcp", "ledger."+s.Namespace+":5432"))
}
