#!/usr/bin/env bash
# Fills a prefix with the static libraries that ./dev dist links: dist-libraries.sh PREFIX ARCHITECTURE
# They come from Debian's packages of that architecture, or from their sources. PREFIX/packages names them all.
# PREFIX/debs has the unpacked packages, from which the image takes its shared libraries.
set -euo pipefail
prefix=$(realpath -m "$1") architecture=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
jobs=$(getconf _NPROCESSORS_ONLN)
triplet=$(dpkg-architecture -a "$architecture" -q DEB_HOST_MULTIARCH 2>/dev/null)
export CC=$triplet-gcc
export CFLAGS="-O2 -fPIC -fno-semantic-interposition -ffunction-sections -fdata-sections -fstack-protector-strong -D_FORTIFY_SOURCE=2"

# The machine's own sources, with a list, a cache and a state that only this script sees.
private_apt() {
  apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/none" \
    -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work/cache" \
    -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" -o APT::Sandbox::User="$(id -un)" "$@"
}

list_sources() {
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/none"
  # shellcheck disable=SC2016 # apt fills these in
  apt-get indextargets --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' 'Origin: Debian' \
    'Component: main' | sort -u | sed 's/.*/deb &\ndeb-src &/' >"$work/sources.list"
  [[ -s $work/sources.list ]] || { echo "apt has no list of Debian's packages; run apt-get update" >&2 && exit 1; }
  private_apt update
}

# unpack PACKAGE...: each, and each that it depends on, into PREFIX/debs/NAME, with its record as the file "record".
unpack() {
  local deb folder
  private_apt install -y --download-only --no-install-recommends -o Debug::NoLocking=true "$@"
  for deb in "$work"/cache/archives/*.deb; do
    folder=$prefix/debs/$(dpkg-deb -f "$deb" Package)
    dpkg-deb -x "$deb" "$folder"
    dpkg-deb -f "$deb" | sed '1a Status: install ok installed' >"$folder/record"
  done
}

# fetch SOURCE: unpacks it with Debian's patches, notes its version and licence, and enters it.
fetch() {
  mkdir "$work/$1" && cd "$work/$1"
  private_apt source "$1" >/dev/null
  cd "$(find . -mindepth 1 -maxdepth 1 -type d)"
  printf 'Package: %s\nStatus: install ok installed\nVersion: %s\nArchitecture: %s\n' \
    "$1" "$(dpkg-parsechangelog -S Version)" "$architecture" >"$prefix/packages/$1"
  install -D -m 644 debian/copyright "$prefix/doc/$1/copyright"
}

configure() { ./configure --host="$triplet" --prefix="$prefix" --disable-shared --disable-maintainer-mode "$@"; }

# HTTP and HTTPS alone, over OpenSSL, with HTTP/2 and gzip.
build_curl() {
  fetch curl
  # Debian's last patches are for its builds on other TLS libraries.
  while quilt top 2>/dev/null | grep -qE '(gnutls|nss)\.patch$'; do quilt pop -q; done
  # A cross build cannot run the test of poll, so it is told the outcome.
  CFLAGS+=" -flto -DCURL_DISABLE_HEADERS_API" cmake -B out -DCMAKE_SYSTEM_NAME=Linux -DHAVE_POLL_FINE=1 \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib \
    -DBUILD_SHARED_LIBS=OFF -DBUILD_CURL_EXE=OFF -DBUILD_TESTING=OFF -DBUILD_LIBCURL_DOCS=OFF -DENABLE_MANUAL=OFF \
    -DHTTP_ONLY=ON -DCURL_USE_OPENSSL=ON -DUSE_NGHTTP2=ON -DCURL_ZLIB=ON -DCURL_BROTLI=OFF -DCURL_ZSTD=OFF \
    -DCURL_USE_LIBPSL=OFF -DCURL_USE_LIBSSH2=OFF -DUSE_LIBIDN2=OFF -DCURL_DISABLE_NTLM=ON -DCURL_DISABLE_DOH=ON \
    -DCURL_DISABLE_ALTSVC=ON -DCURL_DISABLE_HSTS=ON -DCURL_DISABLE_COOKIES=ON -DCURL_DISABLE_NETRC=ON \
    -DCURL_DISABLE_MIME=ON -DCURL_DISABLE_PROGRESS_METER=ON \
    -DCURL_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt -DCURL_CA_PATH=/etc/ssl/certs -DCURL_CA_FALLBACK=ON
  cmake --build out -j "$jobs" --target install
  describe libcurl "$(sed -n 's/^#define LIBCURL_VERSION "\([0-9.]*\).*/\1/p' include/curl/curlver.h)" \
    "-lcurl -lnghttp2 -lssl -lcrypto -lz"
}

build_microhttpd() {
  fetch libmicrohttpd
  configure --disable-https --disable-doc --disable-examples --disable-curl \
    --disable-bauth --disable-dauth --disable-postprocessor --disable-httpupgrade
  make -j "$jobs" -C src/microhttpd install
  make -C src/include install
  describe libmicrohttpd "$(sed -n 's/^Version: //p' libmicrohttpd.pc)" -lmicrohttpd
}

# Debian has no static build of it.
build_cjson() {
  fetch cjson
  # shellcheck disable=SC2086 # a list of words
  $CC $CFLAGS -flto -c cJSON.c
  ar rcs "$prefix/lib/libcjson.a" cJSON.o
  install -D -m 644 cJSON.h "$prefix/include/cjson/cJSON.h"
  describe libcjson "$(dpkg-parsechangelog -S Version | sed 's/-.*//')" -lcjson
}

# Debian's static builds of the next three cannot go into a shared library.
build_nghttp2() {
  fetch nghttp2
  autoreconf -i
  configure --enable-lib-only
  make -j "$jobs" -C lib install
}

build_ev() {
  fetch libev
  autoreconf -i
  configure
  make install-libLTLIBRARIES install-includeHEADERS
}

build_lua() {
  fetch lua5.4
  cp -r "$prefix"/debs/liblua5.4-dev/usr/include/{lua5.4,"$triplet"}/* "$prefix/include/"
  rm src/lua.c src/luac.c
  # shellcheck disable=SC2086 # a list of words
  printf '%s\n' src/*.c | xargs -P "$jobs" -n 4 $CC $CFLAGS -flto -DLUA_COMPAT_5_3 -DLUA_USE_LINUX -I"$prefix/include" -c
  ar rcs "$prefix/lib/liblua5.4.a" ./*.o
  describe lua5.4 "$(dpkg-parsechangelog -S Version | sed 's/-.*//')" -llua5.4
}

# Debian's build calls arc4random_buf, which only glibc 2.36 has. This one calls getrandom.
build_expat() {
  fetch expat
  (cd expat && ./buildconf.sh && configure --without-xmlwf --without-docbook &&
    sed -i /HAVE_ARC4RANDOM/d expat_config.h && make -j "$jobs" -C lib install)
  describe expat "$(dpkg-parsechangelog -S Version | sed 's/-.*//')" -lexpat
}

# describe NAME VERSION LIBRARIES: for pkg-config, so that only this prefix's libraries are found.
describe() {
  printf 'Name: %s\nDescription: static\nVersion: %s\nLibs: -L%s/lib %s\nCflags: -I%s/include\n' \
    "$1" "$2" "$prefix" "$3" "$prefix" >"$prefix/lib/pkgconfig/$1.pc"
}

# borrow PACKAGE NAME LIBRARY...: Debian's own build, which pkg-config knows as NAME.
borrow() {
  local from=$prefix/debs/$1 library
  for library in "${@:3}"; do cp "$from/usr/lib/$triplet/lib$library.a" "$prefix/lib/"; done
  cp -r "$from"/usr/include/* "$prefix/include/"
  cp "$from/record" "$prefix/packages/$1"
  install -D -m 644 "$from/usr/share/doc/$1/copyright" "$prefix/doc/$1/copyright"
  describe "$2" "$(sed -n 's/^Version: \([0-9]*:\)\?\([0-9.]*[0-9]\).*/\2/p' "$from/record")" "-l$3"
}

rm -rf "$prefix"
mkdir -p "$prefix"/{debs,include,packages,lib/pkgconfig}
export QUILT_PATCHES=debian/patches PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig
list_sources
unpack libssl-dev zlib1g-dev libyaml-dev libnanopb-dev liblua5.4-dev libpq5
borrow libssl-dev libcrypto crypto ssl
cp "$prefix/include/$triplet"/openssl/* "$prefix/include/openssl/"
borrow zlib1g-dev zlib z
borrow libyaml-dev yaml-0.1 yaml
borrow libnanopb-dev nanopb protobuf-nanopb
(build_lua)
(build_expat)
(build_nghttp2)
(build_ev)
(build_curl)
(build_microhttpd)
(build_cjson)

# Debian's copyright files refer to these for the text of a licence.
mkdir "$prefix/doc/common-licenses"
grep -rhoP '/usr/share/common-licenses/[\w.-]*\w' "$prefix/doc" | sort -u | xargs cp -t "$prefix/doc/common-licenses"
