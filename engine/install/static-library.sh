#!/bin/sh
# Fills a prefix with a libfinlua.a that needs only the C library: static-library.sh ARCHIVE LIBRARIES VERSION PREFIX
# ARCHIVE is the engine, compiled against LIBRARIES, which is the prefix of dist-libraries.sh.
set -eu
archive=$1 libraries=$2 version=$3 prefix=$4
checkout=$(dirname "$0")/../..
object=$prefix/finlua.o

rm -rf "$prefix"
mkdir -p "$prefix/lib/pkgconfig" "$prefix/share/doc"

# One object, in which only finlua's names are global, so that a host may have an OpenSSL or a Lua of its own.
cc -r -nostdlib -flto=auto -flinker-output=nolto-rel -o "$object" \
  -Wl,-d,--whole-archive "$archive" -Wl,--no-whole-archive,--start-group "$libraries"/lib/*.a -Wl,--end-group
objcopy --strip-debug --wildcard --keep-global-symbol='finlua_*' "$object"
ar rcs "$prefix/lib/libfinlua.a" "$object"
rm "$object"

cp -r "$checkout/engine/include" "$prefix/"
cp -r "$libraries/doc" "$prefix/share/doc/finlua"
cp "$checkout/LICENSE" "$prefix/share/doc/finlua/copyright"
cat >"$prefix/lib/pkgconfig/finlua.pc" <<EOF
prefix=\${pcfiledir}/../..

Name: finlua
Description: Kubernetes finalizers that are written in Lua, with all the libraries that they need
Version: $version
Cflags: -I\${prefix}/include
Libs: -L\${prefix}/lib -lfinlua -pthread -lm -ldl
EOF
