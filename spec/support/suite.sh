# shellcheck shell=bash
# For ./dev: running the tests, several at a time, and counting their results.

# The specs mostly wait, so there are more workers than cores. Each has an API server of its own.
WORKERS=4

# What a spec runs: the program, the Lua module, and the interpreter for busted.
SPEC_TARGETS="finlua_cli finlua_module spec_lua spec_stores"

# count PASSED FAILED SKIPPED
count() { echo "$@" >>"${scratch:?}/results"; }

summarise() {
  awk '{ passed += $1; failed += $2; skipped += $3 }
    END { print passed " passed, " failed " failed" (skipped ? ", " skipped " skipped" : ""); exit failed > 0 }' \
    "$scratch/results"
}

# What cannot run is loud, and in CI it is a failure.
skip() {
  say "SKIPPED: $*"
  if [[ ${CI:-} == true ]]; then count 0 1 0; else count 0 0 1; fi
}

# check NAME COMMAND...: one result, whose output is shown only if it fails.
check() {
  local name=$1 log started=$SECONDS
  shift
  if log=$("$@" 2>&1); then
    count 1 0 0
  else
    printf '%s\nFAILED: %s\n' "$log" "$name"
    count 0 1 0
  fi
  say "$name ($((SECONDS - started)) s)"
}

# suite NAME COMMAND...: counts the results of a command that speaks TAP.
suite() {
  local name=$1 log status=0 good bad left started=$SECONDS
  shift
  log=$("$@" 2>&1) || status=$?
  left=$(grep -ciE '^(not )?ok .*# SKIP' <<<"$log" || true)
  good=$(grep -iv '# SKIP' <<<"$log" | grep -cE '^ok [0-9]' || true)
  bad=$(grep -iv '# SKIP' <<<"$log" | grep -cE '^not ok [0-9]' || true)
  if ((bad == 0 && (status != 0 || good + left == 0))); then bad=1; fi
  if ((bad)); then printf '%s\nFAILED: %s\n' "$(grep -vE '^ok [0-9]' <<<"$log")" "$name"; fi
  count "$good" "$bad" "$left"
  say "$name ($((SECONDS - started)) s)"
}

# The package as a user gets it: a wheel from a git URL, installed beside kopf. It is built again when
# what it is made of has changed.
install_python_package() {
  local at=$PWD/build/python parts=(CMakeLists.txt bindings engine examples/monitoring scripts LICENSE) stamp
  stamp=$(find "${parts[@]}" -type f -print0 | sort -z | xargs -0 cat | sha256sum)
  [[ $(cat "$at/stamp" 2>/dev/null) == "$stamp" ]] && return
  say "building the Python package in build/python/"
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
  mkdir "$scratch/source" && cp -r --parents "${parts[@]}" "$scratch/source" && rm -rf "$at/wheels" &&
    git -C "$scratch/source" init -q && git -C "$scratch/source" add . &&
    git -C "$scratch/source" -c user.name=test -c user.email=test@example.com commit -qm source &&
    python3 -m venv "$at/venv" && "$at/venv/bin/pip" install -q --disable-pip-version-check kopf==1.45.2 psycopg==3.2.10 &&
    CMAKE_BUILD_PARALLEL_LEVEL=$JOBS "$at/venv/bin/pip" wheel -q --disable-pip-version-check -w "$at/wheels" \
      "git+file://$scratch/source#subdirectory=bindings/python" &&
    "$at/venv/bin/pip" install -q --disable-pip-version-check --force-reinstall "$at"/wheels/*.whl &&
    echo "$stamp" >"$at/stamp"
}

# build_go_host PREFIX NAME: as an application of somebody else's would be built. Go's cache does not see that
# pkg-config gives other flags, so each host has its own copy of the module.
build_go_host() {
  cp -r examples/embed/go "$scratch/$2"
  cp -r bindings/go "$scratch/$2-module"
  go mod edit -C "$scratch/$2" -replace "finlua=$scratch/$2-module"
  with_cgo env PKG_CONFIG_PATH="$PWD/$1/lib/pkgconfig" go build -C "$scratch/$2" -buildvcs=false -o "$PWD/build/$2" .
}

# Whether one of the chosen specs has the pattern. A whole run chooses none, and needs everything.
chosen=()
specs_use() { ((${#chosen[@]} == 0)) || grep -qE "$1" "${chosen[@]}"; }

prepare_python_tests() {
  unset FINLUA_TEST_PYTHON FINLUA_TEST_VENV FINLUA_TEST_BOTOCORE
  if specs_use 'FINLUA_TEST_(PYTHON|VENV)|doors\.doors'; then
    if FINLUA_TEST_PYTHON=$(python3 -c 'import ctypes, sys; print(sys.executable)' 2>/dev/null); then
      export FINLUA_TEST_PYTHON
    else
      skip "the Python host: install Python 3"
    fi
  fi
  if [[ ${FINLUA_TEST_PYTHON:-} ]] && specs_use 'FINLUA_TEST_VENV|doors\.doors'; then
    install_python_package
    export FINLUA_TEST_VENV=$PWD/build/python/venv
  fi
  specs_use FINLUA_TEST_BOTOCORE || return 0
  if need_pip botocore 1.40.50; then
    export FINLUA_TEST_BOTOCORE=$TOOLS/botocore/bin/python
  else
    skip "the comparison of AWS signatures with botocore: install Python 3 and pip"
  fi
}

prepare_go_tests() {
  specs_use 'FINLUA_TEST_(REFERENCE|(STATIC_)?GO_HOST|GO_SERVICE)|doors\.doors' || return 0
  if ! need_go; then
    skip "the comparison with client-go, and the Go host: install Go 1.26 or later"
    return
  fi
  if specs_use FINLUA_TEST_REFERENCE; then
    say "building the client-go reference"
    go build -C spec/reference -buildvcs=false -o "$PWD/build/reference" .
    export FINLUA_TEST_REFERENCE=$PWD/build/reference
  fi
  if specs_use FINLUA_TEST_GO_HOST; then
    say "building the Go host"
    build_go_host build/prefix go-host
    export FINLUA_TEST_GO_HOST=$PWD/build/go-host
  fi
  if specs_use FINLUA_TEST_GO_SERVICE; then
    say "building the Go service on SQLite"
    export FINLUA_TEST_GO_SERVICE=$PWD/build/go-service
    with_cgo go build -C examples/embed/sqlite/go -tags libsqlite3 -buildvcs=false -o "$FINLUA_TEST_GO_SERVICE" .
  fi
  if specs_use FINLUA_TEST_STATIC_GO_HOST; then
    say "building the Go host with the static library"
    build_go_host build/dist/static static-go-host
    export FINLUA_TEST_STATIC_GO_HOST=$PWD/build/static-go-host
  fi
  if specs_use 'doors\.doors'; then
    say "building the Go operator of the doors' table"
    export FINLUA_TEST_GO_OPERATOR=$PWD/build/go-operator
    with_cgo go build -C examples/embed/go -buildvcs=false -o "$FINLUA_TEST_GO_OPERATOR" "$PWD/spec/doors/operator.go"
  fi
}

prepare_cluster_tests() {
  unset FINLUA_TEST_CLUSTER FINLUA_TEST_REFERENCE FINLUA_TEST_{,STATIC_}GO_HOST FINLUA_TEST_GO_SERVICE FINLUA_TEST_GO_OPERATOR FINLUA_TEST_S3
  if specs_use 'support\.(databases|postgres_host)'; then
    need_databases || skip "the tests on real databases: put PostgreSQL's and Redis's programs on the PATH"
  fi
  if specs_use '"pgbouncer"'; then
    need_pgbouncer || skip "the test through PgBouncer: put pgbouncer on the PATH"
  fi
  if specs_use '"docker-registry"'; then
    need_registry || skip "the tests on a real image registry: put docker-registry on the PATH"
  fi
  prepare_go_tests
  specs_use 'support\.(cluster|stage)' || return 0
  if ! need_cluster; then
    skip "the tests on a real API server: $NO_CLUSTER"
    return
  fi
  export FINLUA_TEST_CLUSTER=$scratch/cluster
  if specs_use '"promtool"'; then
    need_promtool || skip "the checks of metrics and alerts: put promtool on the PATH"
  fi
  if specs_use '"helm"'; then
    need_helm || skip "the tests of helm uninstall: put helm on the PATH"
  fi
  if specs_use 'support\.s3'; then
    if need_s3; then export FINLUA_TEST_S3=true; else skip "the tests on a real S3 server: put SeaweedFS's weed on the PATH"; fi
  fi
}

# specs FOLDER [BUSTED OPTION...]
specs() {
  local folder=$PWD/$1
  shift
  FINLUA_TEST_BUILD=$folder LUA_CPATH="$folder/lua/?.so;;" "$folder/spec/lua" "$(command -v busted)" "$@"
}

# run_specs [--sanitize] ARGUMENT...: gives busted the arguments, after preparing what the specs among them use.
run_specs() {
  local folder=build argument
  if [[ $1 == --sanitize ]]; then folder=build-sanitize && shift; fi
  for argument; do
    if [[ -f $argument ]]; then chosen+=("$argument"); fi
    if [[ -d $argument ]]; then mapfile -t -O "${#chosen[@]}" chosen < <(find "$argument" -name '*_spec.lua'); fi
  done
  if specs_use '#installed|/prefix|postgres_host|doors\.doors'; then
    prepare_tests
  elif [[ $folder == build ]]; then
    compile_tests "$SPEC_TARGETS"
  fi
  if [[ $folder == build-sanitize ]]; then
    need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
    compile sanitize build-sanitize "$SPEC_TARGETS"
  fi
  if specs_use '#portable'; then dist; fi
  if ((${#chosen[@]})) && specs_use '#arm64'; then
    need_packages qemu-user-static && dist --arm64
  elif specs_use 'support\.kubelet'; then
    dist --image
  fi
  if specs_use lua-language-server; then need_lua_linters || skip "the type checks: put lua-language-server on the PATH"; fi
  prepare_python_tests
  prepare_cluster_tests
  if [[ ${FINLUA_TEST_CLUSTER:-} ]]; then start_cluster; fi
  specs "$folder" "$@"
}

# Lines of "FOLDER SPEC...". The slow specs run on one build: the sanitized one, unless they are
# about what gets installed, or limit its memory or time.
spec_jobs() {
  printf 'build-sanitize %s\n' spec/cluster/stuck_spec.lua # the longest, so it goes first
  printf 'build %s\n' spec/cluster/{foretelling,strain,shipping,portable,manifests,limits}_spec.lua spec/{doors,embed,released}/*_spec.lua
  printf 'build-sanitize %s\n' spec/{cluster,modules,contract,scripts}/*_spec.lua | grep -vE '/(stuck|foretelling|strain|shipping|portable|manifests|limits)_spec'
  if [[ ${has_newest:-} ]]; then
    printf 'build-newest spec/%s_spec.lua\n' cluster/{watching,outside,access} cli/{http,signature} scripts/s3 modules/redis
  fi
  printf '%s\n' {build-sanitize,build}\ {spec/cli,spec/lua,spec/docs,examples}
}

# work NUMBER: takes the jobs that no other worker has taken.
work() {
  local folder spec job=0
  if [[ ${FINLUA_TEST_CLUSTER:-} ]]; then
    start_cluster "$1"
    FINLUA_TEST_CLUSTER+=$1
  fi
  if (($1 == WORKERS)); then run_programs; fi
  while read -r -u 3 folder spec; do
    mkdir "$scratch/job$((job += 1))" 2>/dev/null || continue
    suite "$spec, on $folder/" specs "$folder" -o TAP --exclude-tags long "$spec"
  done 3< <(spec_jobs)
}

go_test() { LD_LIBRARY_PATH=$PWD/build/prefix/lib with_cgo go test -C bindings/go -count=1 "$@"; }

# run_unit_tests FOLDER
run_unit_tests() {
  local program
  for program in spec/unit/*_test.c; do
    program=$1/spec/$(basename "$program" .c)
    suite "$program" env CMOCKA_MESSAGE_OUTPUT=TAP "$program"
  done
}

run_programs() {
  run_unit_tests build
  run_unit_tests build-sanitize
  suite "two engines under ThreadSanitizer" env CMOCKA_MESSAGE_OUTPUT=TAP build-thread/spec/threads_test
  if have go; then
    check "the Go module, under the race detector" go_test -race .
    check "its adapter for controller-runtime" go_test ./controller
  fi
  if [[ ${FINLUA_TEST_VENV:-} ]]; then
    check "the Python package" "$FINLUA_TEST_VENV/bin/python" -B -W error -m unittest discover -s bindings/python/tests
  fi
}

# Nothing here depends on the time that it takes, so it gives way to the specs.
run_computations() {
  renice -n 19 -p "$BASHPID" >/dev/null
  suite "the simulation" build/spec/simulate 1 20000
  suite "the simulation of a label that goes again during a read" build/spec/simulate 198797 1
  suite "the simulation, sanitized" build-sanitize/spec/simulate 20001 300
  suite "allocation failures" build/spec/starve 11
  suite "allocation failures, sanitized" build-sanitize/spec/starve 97
  lint
}

wait_for_workers() {
  local child
  for child; do wait "$child" || { say "FAILED: a worker ended early" && count 0 1 0; }; done
}

# Of these specs, the cases that need a server count as skipped.
run_quick() {
  local spec children=()
  unset "${!FINLUA_TEST_@}"
  compile_tests all "${QUICK_LINT_PACKAGES[@]}"
  for spec in spec/cli "spec/lua spec/scripts spec/contract spec/docs spec/released examples"; do
    # shellcheck disable=SC2086 # each word is a folder
    suite "$spec" specs build -o TAP --exclude-tags long $spec &
    children+=($!)
  done
  run_unit_tests build
  suite "the simulation" build/spec/simulate 1 300
  quick_lint
  wait_for_workers "${children[@]}"
  summarise
}

run_everything() {
  local number children=()
  prepare_tests "${LINT_PACKAGES[@]}"
  compile sanitize build-sanitize all
  compile thread build-thread threads_test
  dist
  if need_newest_libraries; then
    has_newest=true
    PKG_CONFIG_PATH=$TOOLS/newest/pc compile newest build-newest "$SPEC_TARGETS"
  else
    skip "the tests on the newest libcurl and OpenSSL: install micromamba or conda"
  fi
  prepare_python_tests
  prepare_cluster_tests
  run_computations &
  children+=($!)
  for ((number = 1; number <= WORKERS; number++)); do
    work "$number" &
    children+=($!)
  done
  wait_for_workers "${children[@]}"
  summarise
}
