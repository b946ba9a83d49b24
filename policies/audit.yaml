# yaml-language-server: $schema=schema.json
# Denies nothing. Start here on a cluster that already runs workloads.
apiVersion: drainable.io/v1
kind: Policy
extends: default
rules:
  operator-tolerates-cordon: warn
