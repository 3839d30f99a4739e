apiVersion: v2
name: tailbridge
description: Connects a Kubernetes cluster to a Tailscale network
type: application
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">=1.30.0-0"
