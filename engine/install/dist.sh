# shellcheck shell=bash
# For ./dev dist: what users take away, in build/dist. All of it needs only the C library.

DIST_PACKAGES=(dpkg-dev quilt autoconf automake libtool ca-certificates umoci skopeo jq)

# dist_libraries ARCHITECTURE FOLDER: builds them again when their recipe has changed, or this machine has had an
# update of the same packages. What FOLDER has compiled against the old ones then goes.
dist_libraries() {
  local libraries=$TOOLS/dist-$1 stamp log
  stamp=$({ cat engine/install/dist-libraries.sh && dpkg-query -W "${BUILD_PACKAGES[@]}" 'libnghttp2-[0-9]*'; } | sha256sum)
  if [[ $(cat "$libraries/stamp" 2>/dev/null) != "$stamp" ]]; then
    say "building the static libraries for $1 from Debian's packages, into $libraries"
    log=$(engine/install/dist-libraries.sh "$libraries" "$1" 2>&1) || { tail -n 40 <<<"$log" >&2 && exit 1; }
    echo "$stamp" >"$libraries/stamp"
  fi
  if ! cmp -s "$libraries/stamp" "$2/stamp"; then rm -rf "$2" && install -D -m 644 -t "$2" "$libraries/stamp"; fi
}

# dist_program ARCHITECTURE FOLDER: writes FOLDER/finlua, and the image's files into FOLDER/root.
dist_program() {
  local libraries=$TOOLS/dist-$1 out=$2 triplet
  triplet=$(dpkg-architecture -a "$1" -q DEB_HOST_MULTIARCH 2>/dev/null)
  dist_libraries "$1" "$out"
  CC=$triplet-gcc PKG_CONFIG_PATH=$libraries/lib/pkgconfig compile dist "$out/work" finlua_cli -DCMAKE_PREFIX_PATH="$libraries"
  "$triplet-strip" -o "$out/finlua" "$out/work/finlua"
  engine/install/image-root.sh "$out/finlua" "$libraries" "$out/root"
}

# dist_packages LIBRARIES VERSION: the sdist, the wheel that pip builds from it, and the static library of that build.
# Its libraries are linked in, so auditwheel has only to give it the tag that it meets.
# The same sources give the same sdist, so the rest is built again only when that has changed.
dist_packages() {
  local libraries=$1 out=$PWD/build/dist work=$PWD/build/dist/wheel log
  need_pip build 1.6.1
  need_pip auditwheel 6.8.2
  say "building the sdist, the wheel and the static library"
  log=$({
    rm -f "$out"/finlua-*.tar.gz && "$TOOLS/build/bin/python" -m build --sdist -o "$out" bindings/python || exit
    stamp=$(cat "$out"/finlua-*.tar.gz | sha256sum)
    [[ $(cat "$work/stamp" 2>/dev/null) != "$stamp" ]] || exit 0
    rm -rf "$work" "$out"/*.whl &&
      CMAKE_BUILD_PARALLEL_LEVEL=$JOBS PKG_CONFIG_PATH=$libraries/lib/pkgconfig \
        CFLAGS="-ffunction-sections -fdata-sections -fstack-protector-strong -D_FORTIFY_SOURCE=2" \
        LDFLAGS=-Wl,--gc-sections,-z,relro,-z,now "$TOOLS/build/bin/pip" wheel --no-cache-dir -w "$work" \
        --config-settings=build-dir="$work/build" --config-settings=cmake.define.CMAKE_PREFIX_PATH="$libraries" \
        --config-settings=cmake.define.FINLUA_LICENCES="$libraries/doc" "$out"/finlua-*.tar.gz &&
      "$TOOLS/auditwheel/bin/auditwheel" repair --patcher none -w "$out" "$work"/*.whl &&
      engine/install/static-library.sh "$work/build/libfinlua.a" "$libraries" "$2" "$out/static" &&
      echo "$stamp" >"$work/stamp"
  } 2>&1) || { tail -n 40 <<<"$log" >&2 && exit 1; }
  say "wrote $(cd "$out" && echo finlua-*) and static/ in build/dist"
}

# dist [--image | --arm64]
dist() {
  local out=build/dist native version roots
  need_packages "${BUILD_PACKAGES[@]}" "${DIST_PACKAGES[@]}"
  native=$(dpkg --print-architecture)
  dist_program "$native" $out
  version=$($out/finlua --version | cut -d ' ' -f 2)
  roots=("$native=$out/root")
  if [[ ${1:-} == --arm64 && $native != arm64 ]]; then
    need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    dist_program arm64 $out/arm64
    roots+=("arm64=$out/arm64/root")
  fi
  engine/install/image-archive.sh $out/image.tar "$version" "${roots[@]}"
  say "wrote finlua and image.tar in $out, for ${roots[*]%%=*}"
  if (($# == 0)); then dist_packages "$TOOLS/dist-$native" "$version"; fi
}
