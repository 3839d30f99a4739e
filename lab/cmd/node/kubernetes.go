//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/cluster"
)

// The kubelet keeps its default syncFrequency of one minute, because scenarios check how fast a change reaches a
// mounted Secret.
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

func (n *node) startControlPlane(ctx context.Context) (err error) {
	if err := os.WriteFile(scratch+"/audit.yaml", []byte(cluster.AuditPolicy), 0o644); err != nil {
		return err
	}
	audit := []string{"--audit-policy-file=" + scratch + "/audit.yaml", "--audit-log-path=" + n.Path(cluster.AuditLog), "--audit-log-maxsize=1000"}
	address := n.ByFamily(n.addresses())[0]
	if n.api, err = apiserver.Start(ctx, apiserver.Options{Families: n.Families, NoCRDs: true, Dir: n.Dir, NodeAddress: address, Port: n.APIPort, Flags: audit}); err != nil {
		return err
	}
	controller := []string{"--kubeconfig=" + n.api.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"}
	if _, err := n.start(ctx, "kube-scheduler", controller...); err != nil {
		return err
	}
	_, err = n.start(ctx, "kube-controller-manager", append(controller, "--service-account-private-key-file="+n.Path("service-account.key"),
		"--root-ca-file="+n.Path("ca.crt"), "--flex-volume-plugin-dir="+scratch+"/volume-plugins")...)
	return err
}

// connect writes the administrator's kubeconfig with an address that every node can reach.
func (n *node) connect(path string) (kubernetes.Interface, error) {
	file, err := clientcmd.LoadFromFile(n.Path("kubeconfig"))
	if err != nil {
		return nil, err
	}
	for _, server := range file.Clusters {
		server.Server, server.TLSServerName = fmt.Sprintf("https://%s:%d", cluster.NodeIPv4, n.APIPort), "localhost"
	}
	if err := clientcmd.WriteToFile(*file, path); err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}

// startAgents starts the kubelet and kube-proxy.
func (n *node) startAgents(ctx context.Context) error {
	const kubeconfig = scratch + "/kubeconfig"
	client, err := n.connect(kubeconfig)
	if err = errors.Join(err, os.WriteFile(scratch+"/kubelet.yaml", fmt.Appendf(nil, kubeletConfig, n.ClusterDNS(), n.Domain), 0o644)); err != nil {
		return err
	}
	flags := []string{"--kubeconfig=" + kubeconfig, "--config=" + scratch + "/kubelet.yaml", "--node-ip=" + strings.Join(n.ByFamily(n.addresses()), ","), "--housekeeping-interval=1m"}
	if n.number == 0 && n.Workers > 0 {
		flags = append(flags, "--register-with-taints=node-role.kubernetes.io/control-plane:NoSchedule")
	}
	kubelet, err := n.start(ctx, "kubelet", flags...)
	if err != nil {
		return err
	}
	if err := kubelet.Await(ctx, func(ctx context.Context) error {
		_, err := client.CoreV1().Nodes().Get(ctx, n.name(), metav1.GetOptions{})
		return err
	}); err != nil {
		return err
	}
	// The conntrack settings are the host's, so kube-proxy must leave them alone.
	_, err = n.start(ctx, "kube-proxy", "--kubeconfig="+kubeconfig, "--proxy-mode=iptables", "--cluster-cidr="+strings.Join(n.ByFamily(cluster.PodsIPv4, cluster.PodsIPv6), ","),
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0")
	return err
}
