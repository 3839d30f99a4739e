//go:build e2e

package e2e

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/leaveout"
)

// leaveOutForBuiltin has the scenarios that do not apply with RUNTIME=builtin. Any other must pass there.
func leaveOutForBuiltin() {
	leaveout.Because("they need Tailscale's image, which the restricted level refuses",
		"TestMigration TestUpgradeAndRestore TestIngressGroupReplicaGetsBackAServiceThatItMissed "+
			"TestLongChangeOfRuntimeKeepsEveryDevice TestLongHangInProxiesThatTheReleaseMade TestLongHangInProxiesThatTailscalesOperatorMade")
}

// runtimeName returns the lab's default runtime. A ProxyClass that names an image does not get the default, and
// must set it.
func runtimeName() string {
	if cluster.Builtin() {
		return api.RuntimeBuiltin
	}
	return api.RuntimeTailscale
}

func isBuiltin(pod corev1.Pod) bool {
	return pod.Annotations[api.AnnotationRuntime] == api.RuntimeBuiltin
}
