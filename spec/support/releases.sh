# shellcheck shell=bash
# For ./dev: building earlier releases from the git history, to test and measure today's against.

# Oldest first.
# shellcheck disable=SC2034 # the scripts that source this one read it
RELEASES=(7ce10fc)

has_release() { git cat-file -e "$1^{commit}" 2>/dev/null; }

# build_release COMMIT: fills build/releases/COMMIT with source/, the installed prefix/, and hosts/.
# The hosts link the shared library with no search path, so a spec can give them today's.
build_release() {
  local at=$PWD/build/releases/$1 embed flags log
  [[ -e $at/hosts/uploads ]] && return
  say "building the release $1 in build/releases/"
  rm -rf "$at"
  mkdir -p "$at"/{source,hosts}
  git archive "$1" | tar -xC "$at/source"
  embed=$at/source/examples/embed
  flags=(-I "$at/prefix/include" -L "$at/prefix/lib" -lfinlua)
  log=$({
    cmake -S "$at/source" -B "$at/build" -DCMAKE_INSTALL_LIBDIR=lib &&
      cmake --build "$at/build" -j "$JOBS" &&
      cmake --install "$at/build" --prefix "$at/prefix" &&
      cc -o "$at/hosts/minimal" "$embed/minimal.c" "${flags[@]}" &&
      cc -o "$at/hosts/libev_host" "$embed/libev.c" "${flags[@]}" -lev &&
      cc -o "$at/hosts/uploads" "$embed/sqlite/uploads.c" "${flags[@]}" -lsqlite3
  } 2>&1) || { printf '%s\n' "$log" >&2 && exit 1; }
}

build_go_host_of_release() {
  local at=$PWD/build/releases/$1
  [[ -e $at/hosts/go-host ]] && return
  with_cgo env PKG_CONFIG_PATH="$at/prefix/lib/pkgconfig" \
    go build -C "$at/source/examples/embed/go" -buildvcs=false -o "$at/hosts/go-host" .
}
