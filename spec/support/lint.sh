# shellcheck shell=bash
# For ./dev: the linters, type checkers and formatters.

GO_FOLDERS=(spec/reference examples/embed/go examples/embed/sqlite/go bindings/go bench)
LUA_FOLDERS=(bench bindings engine scripts examples spec)
PYTHON_FILES=(bindings/python examples/embed/*.py examples/embed/sqlite/*.py bench/*.py bench/hosts/*.py spec/support/botocore_check.py spec/doors/with_kopf.py)

sources() { find engine bindings spec examples -type f -name "$1" | sort; }

tidy() {
  sources '*.c' | grep -v '^bindings/go/' | xargs -P "$JOBS" -n 2 clang-tidy --quiet -p build --extra-arg=-fno-caret-diagnostics
}

check_types() {
  local logs status=0
  logs=$(mktemp -d)
  lua-language-server --check . --checklevel Warning --logpath "$logs" --metapath "$logs" || status=$?
  rm -rf "$logs"
  return "$status"
}

# musl's headers come first, and the libraries' own are found after them.
compiles_with_musl() {
  local folders
  read -ra folders <<<"$(pkg-config --cflags-only-I lua5.4 libcjson libpq) -I/usr/include/nanopb"
  find engine bindings -name '*.c' -not -path 'bindings/go/*' -print0 | xargs -0 musl-gcc -std=c11 -D_GNU_SOURCE -fsyntax-only -Werror -I. -Iengine \
    -Iengine/include "${folders[@]}" -idirafter /usr/include -idirafter "/usr/include/$(gcc -print-multiarch)"
}

vet() { [[ ! $(gofmt -l "$1") ]] && with_cgo go vet -C "$1" -tags libsqlite3 ./...; }

vet_doors() { [[ ! $(gofmt -l spec/doors) ]] && with_cgo go vet -C examples/embed/go "$PWD/spec/doors/operator.go"; }

# The checks that take seconds.
quick_lint() {
  local c_files
  mapfile -t c_files < <(sources '*.[ch]')
  check clang-format clang-format --dry-run --Werror "${c_files[@]}"
  check "the layers' includes" spec/support/layers.sh
  check "the planted faults still apply" lua5.4 spec/simulation/mutants.lua --check
  check luacheck luacheck -q .
  check shellcheck shellcheck -x dev .ci/run engine/install/*.sh spec/*/*.sh
  if need_lua_linters; then
    check stylua stylua --check "${LUA_FOLDERS[@]}"
  else
    skip "stylua and lua-language-server: put them on the PATH, or install micromamba or conda"
  fi
}

lint() {
  local folder
  quick_lint
  check clang-tidy tidy
  check "musl's headers" compiles_with_musl
  if have lua-language-server; then check lua-language-server check_types; fi
  if need_go; then
    for folder in "${GO_FOLDERS[@]}"; do check "go vet, in $folder" vet "$folder"; done
    check "go vet, in spec/doors" vet_doors
  else
    skip "go vet: install Go 1.26 or later"
  fi
  if need_rust; then
    check rustfmt rustfmt --check --edition 2024 bench/kube-rs/src/main.rs
    check clippy cargo clippy -q --locked --manifest-path bench/kube-rs/Cargo.toml --target-dir "$TOOLS/kube-rs" -- -D warnings
  else
    skip "rustfmt and clippy: install Rust"
  fi
  if need_python_linters && need_pip kopf 1.45.2; then
    check ruff ruff check --no-cache "${PYTHON_FILES[@]}"
    check "ruff format" ruff format --no-cache --check --line-length 100 "${PYTHON_FILES[@]}"
    check mypy mypy --strict --cache-dir /dev/null --python-executable "$TOOLS/kopf/bin/python" \
      bindings/python/finlua examples/embed/*.py examples/embed/sqlite/*.py bench/*.py bench/hosts/*.py
  else
    skip "ruff and mypy: put them on the PATH, or install micromamba or conda"
  fi
}

format() {
  need_packages clang-format
  sources '*.[ch]' | xargs clang-format -i
  if need_lua_linters; then
    stylua "${LUA_FOLDERS[@]}" && stylua "${LUA_FOLDERS[@]}" # one pass may not settle
  fi
  if have gofmt; then gofmt -w "${GO_FOLDERS[@]}" spec/doors; fi
  if need_python_linters; then ruff format -q --no-cache --line-length 100 "${PYTHON_FILES[@]}"; fi
}
