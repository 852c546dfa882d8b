# shellcheck shell=bash
# For ./dev: finding and installing what its commands need.

TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/finlua

say() { printf '==> %s\n' "$*" >&2; }
have() { for program; do command -v "$program" >/dev/null || return 1; done; }

need_packages() {
  local package missing=() sudo=()
  if ! have apt-get dpkg-query; then
    say "there is no apt here; install what these Debian packages hold, if you lack it: $*"
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    have sudo || { say "as root, run: apt-get install ${missing[*]}" && exit 1; }
    sudo=(sudo)
  fi
  say "installing with ${sudo[*]:+sudo }apt-get: ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_conda NAME "PROGRAM..." PACKAGE...: puts the programs on the PATH, or fails.
need_conda() {
  local prefix=$TOOLS/$1 manager programs
  read -ra programs <<<"$2"
  shift 2
  PATH=$PATH:$prefix/bin
  have "${programs[@]}" && return
  for manager in micromamba mamba conda; do
    have "$manager" || continue
    say "installing from conda-forge into $prefix, with $manager: $*"
    "$manager" create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2 || return
    have "${programs[@]}"
    return
  done
  return 1
}

export NO_CLUSTER="no kube-apiserver, etcd and kubectl: put them on the PATH or in KUBEBUILDER_ASSETS, or \
install micromamba or conda so that ./dev can fetch them"
need_cluster() {
  PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH
  need_conda cluster "kube-apiserver etcd kubectl" kubernetes-server=1.34 kubernetes-client=1.34 etcd
}

need_s3() { need_conda s3 weed seaweedfs=4.18; }

# Installing Debian's package would start a server, so it is only unpacked.
need_promtool() {
  local prefix=$TOOLS/prometheus
  PATH=$PATH:$prefix/usr/bin
  have promtool && return
  say "unpacking Debian's prometheus into $prefix, for promtool"
  mkdir -p "$prefix"
  (cd "$prefix" && apt-get download -qq prometheus 2>/dev/null && dpkg-deb -x prometheus_*.deb . && rm prometheus_*.deb)
  have promtool
}

need_kopf() {
  local prefix=$TOOLS/kopf
  PATH=$PATH:$prefix/bin
  [[ -x $prefix/bin/kopf ]] && return
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
  say "installing kopf into $prefix, with pip"
  python3 -m venv "$prefix" && "$prefix/bin/pip" install -q kopf==1.45.2 >&2
}

need_go() { need_conda go go go-nocgo; }

# The Go host finds the library as any other would, in the tree that prepare_tests installs.
with_cgo() { CGO_ENABLED=1 CC=cc PKG_CONFIG_PATH=$PWD/build/prefix/lib/pkgconfig "$@"; }

need_lua_linters() { need_conda lint "stylua lua-language-server" stylua=2.5 lua-language-server=3.17; }
need_python_linters() { need_conda python "ruff mypy" ruff mypy; }
