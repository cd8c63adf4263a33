apiVersion: v2
name: gpuledger
description: Every GPU-second in a Kubernetes cluster, accounted for
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.28.0-0"
keywords: [gpu, nvidia, chargeback, monitoring]
