//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/cluster"
)

// The kubelet keeps its usual one-minute syncFrequency: how fast a mounted
// Secret follows its source is part of what scenarios check.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix://` + cluster.ContainerdSocket + `
clusterDNS: [%q]
clusterDomain: %s
resolvConf: ""
volumePluginDir: ` + scratch + `/volume-plugins
maxPods: 250
kubeAPIQPS: 200
kubeAPIBurst: 400
# Without cgroups, the kubelet can crash in its resizing code when a Pod is deleted as it starts.
featureGates: {KubeletInUserNamespace: true, InPlacePodVerticalScaling: false}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
evictionHard: {}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
volumeStatsAggPeriod: 10m
`

func (n *node) startKubernetes(ctx context.Context) error {
	addresses := n.ByFamily(cluster.NodeIPv4, cluster.NodeIPv6)
	if err := os.WriteFile(scratch+"/audit.yaml", []byte(cluster.AuditPolicy), 0o644); err != nil {
		return err
	}
	audit := []string{"--audit-policy-file=" + scratch + "/audit.yaml", "--audit-log-path=" + n.Path(cluster.AuditLog), "--audit-log-maxsize=1000"}
	api, err := apiserver.Start(ctx, apiserver.Options{Families: n.Families, NoCRDs: true, Dir: n.Dir, NodeAddress: addresses[0], Port: n.APIPort, Flags: audit})
	if err != nil {
		return err
	}
	if err := os.WriteFile(scratch+"/kubelet.yaml", fmt.Appendf(nil, kubeletConfig, n.ClusterDNS(), n.Domain), 0o644); err != nil {
		return err
	}
	kubeconfig := "--kubeconfig=" + api.Kubeconfig
	kubelet, err := n.start(ctx, "kubelet", kubeconfig, "--config="+scratch+"/kubelet.yaml", "--node-ip="+strings.Join(addresses, ","), "--housekeeping-interval=1m")
	if err != nil {
		return err
	}
	controller := []string{kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"}
	if _, err := n.start(ctx, "kube-scheduler", controller...); err != nil {
		return err
	}
	if _, err := n.start(ctx, "kube-controller-manager", append(controller, "--service-account-private-key-file="+n.Path("service-account.key"),
		"--root-ca-file="+n.Path("ca.crt"), "--flex-volume-plugin-dir="+scratch+"/volume-plugins")...); err != nil {
		return err
	}
	if err := kubelet.Await(ctx, func(ctx context.Context) error {
		_, err := api.Client.CoreV1().Nodes().Get(ctx, cluster.NodeName, metav1.GetOptions{})
		return err
	}); err != nil {
		return err
	}
	// The conntrack settings are the host's, so kube-proxy must leave them alone.
	_, err = n.start(ctx, "kube-proxy", kubeconfig, "--proxy-mode=iptables", "--cluster-cidr="+strings.Join(n.ByFamily(cluster.PodsIPv4, cluster.PodsIPv6), ","),
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0")
	return err
}
