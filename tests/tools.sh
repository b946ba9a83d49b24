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

# Ends a script that cannot go on without what is missing.
refuse() {
  echo "Missing:$missing. micromamba, mamba or conda would fetch them." >&2
  exit 2
}

provide_repository_tools() {
  provide .tools/repository "kustomize pre-commit" kustomize=5.8.1 pre-commit=4.7.0
}

provide_prometheus() {
  provide .tools/prometheus prometheus prometheus=2.34.0
}

# Changing the system is allowed only in CI.
update_apt_in_ci() {
  [ "${CI:-}" = true ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null && apt-get update --quiet >&2
}

# conda-forge's Prometheus lacks it. Debian's package is unpacked, since installing it starts a server.
provide_promtool() {
  local folder=$PWD/.tools/promtool
  PATH=$folder/usr/bin:$PATH
  find_missing promtool && return
  update_apt_in_ci || true
  mkdir -p "$folder"
  (cd "$folder" && apt-get download prometheus >&2 &&
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool) || true
  find_missing promtool
}

# Tidy lints the page. conda-forge has no Chromium.
provide_browser() {
  provide .tools/tidy tidy tidy-html5=5.8.0 || return
  find_missing chromedriver && return
  update_apt_in_ci && DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet \
    --no-install-recommends chromium chromium-driver fonts-dejavu-core >&2
  find_missing chromedriver
}

helm_package=kubernetes-helm=4.2.0

# Usage: provide_kubernetes VERSION
# Puts that version ahead of any other on PATH.
provide_kubernetes() {
  local folder=.tools/kubernetes-$1
  provide "$folder" "$PWD/$folder/bin/kube-apiserver" "kubernetes-server=$1" "kubernetes-client=$1"
}

provide_control_plane() {
  provide .tools/kubernetes "etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm" \
    kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 "$helm_package" || return
  [ -z "${KUBERNETES_VERSION:-}" ] || provide_kubernetes "$KUBERNETES_VERSION"
}

# What tests/real-cluster needs. kubernetes-server depends on kubernetes-node, which has the kubelet
# and kube-proxy.
provide_real_nodes() {
  if [ "$(id -u)" != 0 ]; then
    missing=" root"
    return 1
  fi
  provide_control_plane && provide_network_tools && provide_container_runtime &&
    find_missing "kubelet kube-proxy python3 openssl unshare nsenter findmnt" || return
  missing=" the right to create namespaces and cgroups (version 2)"
  unshare --net --pid --fork --mount-proc true 2>/dev/null &&
    [ -w "$(findmnt --types=cgroup2 --first-only --noheadings --output=TARGET)" ]
}

# None of these packages has a server.
provide_network_tools() {
  local programs="ip iptables sysctl"
  find_missing "$programs" && return
  update_apt_in_ci && DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet \
    --no-install-recommends iproute2 iptables procps >&2
  find_missing "$programs"
}

# Debian's packages are unpacked, since installing containerd or nginx starts a server.
provide_container_runtime() {
  local folder=$PWD/.tools/containers programs="containerd ctr runc host-local busybox nginx"
  # The network plugins come last, because they have names such as `bridge`.
  PATH=$folder/usr/bin:$folder/usr/sbin:$folder/bin:$PATH:$folder/usr/lib/cni:/usr/lib/cni
  find_missing "$programs" && return
  update_apt_in_ci || true
  mkdir -p "$folder"
  (cd "$folder" && apt-get download containerd runc containernetworking-plugins busybox-static nginx >&2 &&
    for package in *.deb; do dpkg-deb --extract "$package" . && rm "$package"; done) || true
  find_missing "$programs"
}
