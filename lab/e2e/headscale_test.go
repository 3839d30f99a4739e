//go:build e2e

package e2e

import (
	"os"

	"github.com/tailbridge/tailbridge/lab/internal/leaveout"
)

// headscale is the path of the binary that make e2e was given, if any.
var headscale = os.Getenv("HEADSCALE")

// notOnHeadscale lists the scenarios that do not apply to Headscale, grouped by the reason. All others must pass
// on it.
var notOnHeadscale = []struct{ because, scenarios string }{
	{"Headscale has no Tailscale Services",
		"TestKubeAPIServerGroup TestIngressGroupServesIngressesAndServices TestIngressGroupLosesNoConnection TestEgressFollowsANameToATailscaleService " +
			"TestRefusedReportDelaysOnlyTheNewIngress TestGroupsServeThroughABriefNodeFailure TestHungReplicaOfAGroupIsRestarted TestClassByDefaultReachesEveryKind " +
			"TestCleanupRemovesOnlyWhatIsProvenOurs TestMigration TestUpgradeAndRestore TestBuiltinGroupExposesAnExternalName TestLongChangeOfRuntimeKeepsEveryDevice " +
			"TestIngressGroupReplicaGetsBackAServiceThatItMissed TestGatewayOnAGroupServesAnOwnDomain TestLongGatewayServesThroughRolloutsAndInsideTheCluster"},
	{"Headscale issues no certificates", "TestIngressServesHTTPS TestIngressHasTheSameURLForPods TestDeletionFinishesWhateverWentFirst " +
		"TestAPIServerProxyJoinsAndOutlastsAnUpgrade TestBuiltinIngressMatchesPathsExactlyAndNamesItsCaller TestGatewayServesRoutesAndChecksGrants TestIngressOptsIntoItsOwnDomain"},
	{"Headscale has no Tailnet Lock, device approval or workload identity federation", "TestStatusSaysWhyNoTrafficFlows TestWorkloadIdentityNeedsNoSecret"},
	{"they need grants for recorders and relays, or the addresses and policy of the stand-in",
		"TestRecorderRecordsKubectlExec TestPeerRelayCarriesTrafficBetweenMachines TestPodsReachTwoTailnetsAtOnce TestTenantsGetOnlyWhatTheirPolicyAllows " +
			"TestTenantPolicyStopsAProxyUntilItIsCorrected TestProxyGroupPolicyRefusesAtAdmission TestPodsReachSelectedMachinesByName"},
	{"the API through which the lab reads Headscale does not show that a key is revoked", "TestDeviceThatNeverJoinedLeavesNoKey"},
	{"they inject faults into the stand-in, or use settings that only it has",
		"TestDeviceSurvivesFailingLogins TestDeviceThatCannotLogInGetsKeysAtALimitedRate TestDeviceOutlivesItsPodAndAnOutage TestDeviceReportsANameClash " +
			"TestDeviceThatJoinedJustBeforeDeletionIsRemoved TestConnectorRoutesASubnet TestConnectorRoutesAnApp TestDoctorNamesTenOrdinaryMistakes TestDoctorNamesFaultsOfTheInstallation"},
}

func leaveOutForHeadscale() {
	for _, group := range notOnHeadscale {
		leaveout.Because(group.because, group.scenarios)
	}
}
