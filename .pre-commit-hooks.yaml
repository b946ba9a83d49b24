- id: drainable
  name: drainable
  description: Find what would get in a drain's way in Kubernetes manifests
  language: rust
  entry: drainable check
  # A budget and its workload are judged together, so the changed files alone are not enough.
  pass_filenames: false
  args: [.]
  files: (\.(ya?ml|json|tpl|tgz)|(^|/)Kustomization)$
