#!/usr/bin/env bash
# Fills a prefix with the static libraries of the self-contained program: dist-libraries.sh PREFIX
# Three are built from Debian's source packages, and the rest are Debian's own. PREFIX/packages names them all.
set -euo pipefail
prefix=$(realpath -m "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
jobs=$(getconf _NPROCESSORS_ONLN)
system=/usr/lib/$(gcc -print-multiarch)
export CFLAGS="-O2 -fPIE -ffunction-sections -fdata-sections -fstack-protector-strong -D_FORTIFY_SOURCE=2"

# The machine's own sources, as source packages, in a list and a cache that only this script sees.
private_apt() {
  apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/none" \
    -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}

list_sources() {
  mkdir -p "$work/lists/partial" "$work/cache" "$work/none"
  # shellcheck disable=SC2016 # apt fills these in
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' 'Origin: Debian' \
    'Component: main' | sort -u >"$work/sources.list"
  [[ -s $work/sources.list ]] || { echo "apt has no list of Debian's packages; run apt-get update" >&2 && exit 1; }
  private_apt update
}

# fetch SOURCE: unpacks it with Debian's patches, notes its version and licence, and enters it.
fetch() {
  mkdir "$work/$1" && cd "$work/$1"
  private_apt source "$1" >/dev/null
  cd "$(find . -mindepth 1 -maxdepth 1 -type d)"
  printf 'Package: %s\nStatus: install ok installed\nVersion: %s\nArchitecture: %s\n' \
    "$1" "$(dpkg-parsechangelog -S Version)" "$(dpkg --print-architecture)" >"$prefix/packages/$1"
  install -D -m 644 debian/copyright "$prefix/doc/$1/copyright"
}

# HTTP and HTTPS alone, over OpenSSL, with HTTP/2 and gzip.
build_curl() {
  fetch curl
  # Debian's last patches are for its builds on other TLS libraries.
  while quilt top 2>/dev/null | grep -qE '(gnutls|nss)\.patch$'; do quilt pop -q; done
  CFLAGS+=" -flto -DCURL_DISABLE_HEADERS_API" cmake -B out -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib \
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
  ./configure --prefix="$prefix" --disable-shared --disable-https --disable-doc --disable-examples --disable-curl \
    --disable-bauth --disable-dauth --disable-postprocessor --disable-httpupgrade --disable-maintainer-mode
  make -j "$jobs" -C src/microhttpd install
  make -C src/include install
  describe libmicrohttpd "$(sed -n 's/^Version: //p' libmicrohttpd.pc)" -lmicrohttpd
}

# Debian has no static build of it.
build_cjson() {
  fetch cjson
  # shellcheck disable=SC2086 # a list of words
  cc $CFLAGS -flto -c cJSON.c
  ar rcs "$prefix/lib/libcjson.a" cJSON.o
  install -D -m 644 cJSON.h "$prefix/include/cjson/cJSON.h"
  describe libcjson "$(dpkg-parsechangelog -S Version | sed 's/-.*//')" -lcjson
}

# describe NAME VERSION LIBRARIES [CFLAGS]: for pkg-config, so that only this prefix's libraries are found.
describe() {
  printf 'Name: %s\nDescription: static\nVersion: %s\nLibs: -L%s/lib %s\nCflags: -I%s/include %s\n' \
    "$1" "$2" "$prefix" "$3" "$prefix" "${4:-}" >"$prefix/lib/pkgconfig/$1.pc"
}

# borrow PACKAGE LIBRARY...
borrow() {
  local library
  for library in "${@:2}"; do cp "$system/lib$library.a" "$prefix/lib/"; done
  dpkg-query -s "$1" >"$prefix/packages/$1"
  install -D -m 644 "/usr/share/doc/$1/copyright" "$prefix/doc/$1/copyright"
}

rm -rf "$prefix"
mkdir -p "$prefix"/{packages,lib/pkgconfig}
export QUILT_PATCHES=debian/patches
list_sources
(build_curl)
(build_microhttpd)
(build_cjson)
borrow libssl-dev ssl crypto
borrow libnghttp2-dev nghttp2
borrow zlib1g-dev z
borrow libyaml-dev yaml
borrow libexpat1-dev expat
borrow libev-dev ev
borrow libnanopb-dev protobuf-nanopb
borrow liblua5.4-dev lua5.4
describe libcrypto "$(pkg-config --modversion libcrypto)" -lcrypto
describe zlib "$(pkg-config --modversion zlib)" -lz
describe expat "$(pkg-config --modversion expat)" -lexpat
describe yaml-0.1 "$(pkg-config --modversion yaml-0.1)" -lyaml
describe lua5.4 "$(pkg-config --modversion lua5.4)" -llua5.4 "$(pkg-config --cflags lua5.4)"
