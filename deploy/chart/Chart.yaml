apiVersion: v2
name: drainable
description: An admission webhook that keeps clusters able to drain and upgrade
type: application
version: 0.3.0
appVersion: 0.3.0
# For matchConditions.
kubeVersion: ">=1.30.0-0"
