# shellcheck shell=bash
# Finds or installs the programs that tests and benchmarks run. Source it from the project's root.

# Usage: provide FOLDER "PROGRAM..." PACKAGE...
# Succeeds once every program is on PATH, installing the conda-forge packages into FOLDER if
# some are not. Otherwise it leaves their names in $missing.
provide() {
  local folder=$PWD/$1 programs=$2 installer
  shift 2
  PATH=$folder/bin:$PATH
  find_missing "$programs" && return
  for installer in micromamba mamba conda; do
    command -v "$installer" >/dev/null || continue
    echo "Installing $* from conda-forge into $folder" >&2
    # What is there is a broken or older install of ours.
    rm -rf "$folder"
    "$installer" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 && break
  done
  find_missing "$programs"
}

find_missing() {
  local program
  missing=
  for program in $1; do
    command -v "$program" >/dev/null || missing="$missing $program"
  done
  [ -z "$missing" ]
}

provide_repository_tools() {
  provide .tools/repository "kustomize pre-commit" kustomize=5.8.1 pre-commit=4.7.0
}

provide_control_plane() {
  provide .tools/kubernetes "etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm" \
    kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0
}
