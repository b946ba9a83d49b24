# yaml-language-server: $schema=schema.json
# Denies whatever is certain to stall a drain, and asks for redundancy.
apiVersion: drainable.io/v1
kind: Policy
extends: default
rules:
  tolerates-cordon: deny
  pdb-allows-no-disruption: deny
  pdb-too-tight: deny
  pdb-overlap: deny
  pdb-unscalable-pods: deny
  single-replica: warn
  missing-pdb: warn
