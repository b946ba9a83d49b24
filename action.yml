name: drainable
description: Finds what would get in a drain's way in Kubernetes manifests, and annotates the pull request
inputs:
  paths:
    description: The files and directories to check, separated by white space
    default: .
  args:
    description: Further flags of `drainable check`, such as --baseline baseline.json
    default: ""
  token:
    description: A token that can read this action's repository. It is used only if that is private
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/deploy/action"'
      env:
        RELEASES: ${{ github.server_url }}/${{ github.action_repository || github.repository }}/releases/download
        RELEASES_API: ${{ github.api_url }}/repos/${{ github.action_repository || github.repository }}/releases
        TOKEN: ${{ inputs.token }}
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
