#!/usr/bin/env bash
# Checks that every include points down the layers of docs/architecture.md.
set -euo pipefail
cd "$(dirname "$0")/../.."
status=0

# allow FOLDER OURS LIBRARIES: what the folder may include, as alternatives of a pattern.
allow() {
  local ours='^[^:]*:[0-9]+:#include "('"$2"')' libraries='^[^:]*:[0-9]+:#include <('"$3"')'
  if grep -rnE --include '*.[ch]' --exclude-dir module \
    '^#include ("|<(lua|lauxlib|lualib|curl/|ev\.h|microhttpd|cjson/|yaml\.h|openssl/|pb_))' "$1" |
    grep -vE "$ours" | grep -vE "$libraries"; then
    status=1
  fi
}

allow engine/include 'finlua/' 'ev' # finlua/ev.h alone, which no other header includes
allow engine/base 'finlua/common|base/' 'cjson/|yaml|openssl/'
allow engine/object 'base/|object/' none
allow engine/core 'base/|object/|core/' none
allow engine/store 'base/|object/|core/|store/' none
allow engine/kube 'base/|object/|core/|kube/' 'pb_'
allow engine/io 'base/|core/|io/' 'curl/|ev|microhttpd'
allow engine/script 'base/|object/|core/|script/' 'lua|lauxlib'
allow bindings 'base/|object/|core/|script/|bindings/' 'lua|lauxlib'
allow engine/api 'finlua/|base/|object/|core/|store/|kube/|io/|script/|bindings/open|api/' none
allow engine/cli 'finlua/|(\.\./)?cli\.h' none
exit "$status"
