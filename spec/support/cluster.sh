#!/usr/bin/env bash
# A throwaway kube-apiserver and etcd on loopback: cluster.sh up|down DIR
# Both programs must be on the PATH. DIR/kubeconfig is the administrator's.
set -euo pipefail

# Below the range that the kernel hands to clients.
free_port() {
  local port
  while :; do
    port=$((20000 + RANDOM % 12000))
    if ! grep -qs "$(printf ':%04X ' "$port")" /proc/net/tcp /proc/net/tcp6 && [[ " $* " != *" $port "* ]]; then
      echo "$port"
      return
    fi
  done
}

# A process id may have been reused, so its command line must name our folder.
is_running() {
  [[ -f $dir/$1.pid ]] && grep -qsaF "$dir/" "/proc/$(<"$dir/$1.pid")/cmdline"
}

start() {
  "$@" >"$dir/$1.log" 2>&1 </dev/null &
  echo $! >"$dir/$1.pid"
}

down() {
  local name
  for name in kube-apiserver etcd; do
    if is_running "$name"; then
      kill -KILL "$(<"$dir/$name.pid")"
      while is_running "$name"; do sleep 0.05; done
    fi
  done
  if [[ -f $dir/tokens ]]; then rm -rf "$dir"; fi
}

make_credentials() {
  local user
  for user in admin alice bob carol; do
    openssl rand -hex 16 >"$dir/$user.token"
    echo "$(<"$dir/$user.token"),$user,$user$([[ $user == admin ]] && echo ,system:masters)"
  done >"$dir/tokens"
  {
    openssl genrsa -out "$dir/sa.key" 2048
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
      -subj /CN=client-ca -keyout "$dir/client-ca.key" -out "$dir/client-ca.crt"
    openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
      -subj /O=system:masters/CN=certified -keyout "$dir/client.key" -out "$dir/client.csr"
    openssl x509 -req -days 30 -set_serial 1 -in "$dir/client.csr" \
      -CA "$dir/client-ca.crt" -CAkey "$dir/client-ca.key" -out "$dir/client.crt"
  } >"$dir/openssl.log" 2>&1
}

up() {
  if is_running kube-apiserver; then return; fi
  down
  umask 077
  mkdir -p "$dir"
  make_credentials

  local client peer port
  client=$(free_port)
  peer=$(free_port "$client")
  port=$(free_port "$client" "$peer")
  client=http://127.0.0.1:$client peer=http://127.0.0.1:$peer
  start etcd --data-dir "$dir/etcd" --unsafe-no-fsync \
    --listen-client-urls "$client" --advertise-client-urls "$client" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
  start kube-apiserver --etcd-servers "$client" --cert-dir "$dir/certs" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" \
    --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 \
    --service-account-key-file "$dir/sa.key" --service-account-signing-key-file "$dir/sa.key" \
    --service-account-issuer https://localhost --token-auth-file "$dir/tokens" \
    --client-ca-file "$dir/client-ca.crt" --authorization-mode RBAC \
    --feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true \
    --disable-admission-plugins ServiceAccount

  echo "https://127.0.0.1:$port" >"$dir/server"
  cat >"$dir/kubeconfig" <<EOF
apiVersion: v1
kind: Config
current-context: test
contexts: [{ name: test, context: { cluster: test, user: admin } }]
clusters: [{ name: test, cluster: { server: "https://127.0.0.1:$port", certificate-authority: certs/apiserver.crt } }]
users: [{ name: admin, user: { token: "$(<"$dir/admin.token")" } }]
EOF

  local deadline=$((SECONDS + 90)) kubectl=(kubectl --kubeconfig "$dir/kubeconfig" --request-timeout 2s get --raw)
  until "${kubectl[@]}" /readyz &>/dev/null && "${kubectl[@]}" /api/v1/namespaces/default &>/dev/null; do
    sleep 0.2
    if ((SECONDS > deadline)) || ! is_running kube-apiserver || ! is_running etcd; then
      echo "the API server did not start:" >&2
      tail -n 15 "$dir/etcd.log" "$dir/kube-apiserver.log" >&2
      down
      exit 1
    fi
  done
}

if [[ $# -ne 2 || ! $1 =~ ^(up|down)$ ]]; then
  echo "usage: $0 up|down DIR" >&2
  exit 2
fi
dir=$(realpath -m "$2")
if [[ $1 == up ]]; then up; else down; fi
