//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/monitoring"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// The headings in docs/backup.md.
const (
	backUp          = "Back up"
	restoreSecrets  = "Restore the Secrets"
	restoreObjects  = "Restore the objects"
	removeUnclaimed = "Remove what nothing claims"
)

// pause is how long a restore stays half done, after the operator has shown that it has seen the first half.
const pause = 5 * time.Second

// backUpAndRestore loses the cluster three times, and restores it in another way each time.
func (e *everyKind) backUpAndRestore() {
	guide := readGuide(e.Scenario, "backup.md")
	before := e.keptByABackup()
	unchanged := func() error { return before.same(e.keptByABackup()) }
	lose := func(helmFlags ...string) {
		guide.follow(backUp)
		e.Must(e.Lab.ClearCluster(e.Ctx))
		e.Eventually("every proxy is offline", func() error {
			return scenario.Equal(slices.ContainsFunc(e.devices(), func(device tailnet.Device) bool { return device.Online }), false)
		})
		e.Must(e.Lab.Install(e.Ctx, helmFlags...))
	}
	awaitRestored := func(unclaimed int) {
		e.awaitTraffic()
		e.awaitUnclaimed(unclaimed)
		e.Eventually("the restored group owns its Tailscale Service", func() error {
			return scenario.Contains(e.identities()["svc:kube"], e.custom("ProxyGroup", "kube").Field(".metadata.uid"))
		})
		e.Must(unchanged())
	}

	lose()
	guide.follow(restoreSecrets)
	e.awaitUnclaimed(len(e.devices()))
	e.Consistently(pause, "the tailnet is unchanged", unchanged)
	guide.follow(restoreObjects)
	e.awaitReady()
	awaitRestored(0)

	lose()
	guide.follow(restoreObjects)
	const waiting = "restored from a backup"
	e.service("exposed").AwaitFalse(api.ConditionProxyReady, waiting)
	e.custom("Connector", "router").AwaitFalse(api.ConditionConnectorReady, waiting)
	e.custom("ProxyGroup", "in").AwaitFalse(api.ConditionProxyGroupReady, waiting)
	e.Consistently(pause, "the tailnet is unchanged", unchanged)
	guide.follow(restoreSecrets)
	e.awaitReady()
	awaitRestored(0)

	lose("--set", "operatorConfig.replicas=0")
	guide.follow(restoreObjects)
	guide.follow(restoreSecrets)
	// No operator sees this deletion, so it has the same effect as a Service that is missing from the backup.
	missing := e.service("named")
	missing.Patch("metadata: {finalizers: null}")
	missing.Delete()
	delete(e.flows, "exposed ExternalName")
	e.Must(e.Lab.Install(e.Ctx))
	awaitRestored(1)

	guide.follow(removeUnclaimed)
	missing.AwaitNoChildren()
	delete(before, "device called."+tailnet.Domain)
	awaitRestored(0)
}

// keptByABackup leaves out the UID by which a Tailscale Service names its kube-apiserver group, since a restored group has another.
func (e *everyKind) keptByABackup() facts {
	found := e.identitiesAndCounts()
	found["svc:kube"] = regexp.MustCompile(`"uid":"[^"]*"`).ReplaceAllString(found["svc:kube"], "")
	return found
}

// devices returns the proxies' devices.
func (e *everyKind) devices() []tailnet.Device {
	return slices.DeleteFunc(e.Tailnet().Devices, func(device tailnet.Device) bool { return !device.Is("tag:k8s") })
}

// awaitUnclaimed waits until Prometheus counts that many unclaimed devices. doctor must report unclaimed devices
// if the count is above zero, and not otherwise.
func (e *everyKind) awaitUnclaimed(devices int) {
	e.Helper()
	e.Eventually(fmt.Sprint(devices, " devices are unclaimed"), func() error {
		series, err := monitoring.Query(fmt.Sprintf(`sum(tailbridge_unclaimed{kind="device"}) == %d`, devices))
		if err != nil || len(series) == 0 {
			return errors.Join(errors.New("tailbridge_unclaimed has another value"), err)
		}
		findings := askDoctor(e.Scenario, "")
		if reported := slices.ContainsFunc(findings, func(f doctorFinding) bool { return f.Check == "unclaimed" && f.Status != "ok" }); reported != (devices > 0) {
			return fmt.Errorf("doctor reports %+v", findings)
		}
		return nil
	})
}
