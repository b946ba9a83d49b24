- id: drainable
  name: drainable
  description: Find what would get in a drain's way in Kubernetes manifests
  language: rust
  entry: drainable check
  # A budget and its workload are judged together, so the changed files alone are not enough.
  # Set `args` to the directories that hold rendered manifests.
  pass_filenames: false
  args: [.]
  files: \.(ya?ml|json)$
