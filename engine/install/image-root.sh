#!/bin/sh
# Fills a folder with all that the image holds: image-root.sh PROGRAM LIBRARIES FOLDER
# LIBRARIES is the prefix of dist-libraries.sh, whose static libraries are inside the program.
set -eu
program=$1 libraries=$2 root=$3
records=$root/var/lib/dpkg/status.d

# add FILE: a file of an unpacked package. Its record and its licence go where scanners look.
add() {
  inside=${1#"$libraries"/debs/} && package=${inside%%/*}
  install -D -m 755 "$1" "$root/${inside#*/}"
  cp "$libraries/debs/$package/record" "$records/$package"
  install -D -m 644 "$libraries/debs/$package/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
}

needed() { readelf -d "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'; }

# add_libraries NAME...: these shared libraries, and all that they need.
add_libraries() {
  for name; do
    [ -z "$(find "$root" -name "$name")" ] || continue
    library=$(find "$libraries/debs" -path "*-linux-gnu/$name")
    add "$library"
    # shellcheck disable=SC2046 # a list of words
    add_libraries $(needed "$library")
  done
}

rm -rf "$root"
mkdir -p "$root/usr/bin" "$root/usr/share" "$root/etc/ssl/certs" "$root/usr/lib/ssl" "$records"
install -m 755 "$program" "$root/usr/bin/finlua"
cp "$libraries"/packages/* "$records/"
cp -r "$libraries/doc" "$root/usr/share/"
mv "$root/usr/share/doc/common-licenses" "$root/usr/share/"
install -D -m 644 "$(dirname "$0")/../../LICENSE" "$root/usr/share/doc/finlua/copyright"
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
ln -s /etc/ssl/certs/ca-certificates.crt "$root/usr/lib/ssl/cert.pem"
dpkg-query -s ca-certificates >"$records/ca-certificates"
install -D -m 644 /usr/share/doc/ca-certificates/copyright "$root/usr/share/doc/ca-certificates/copyright"
echo 'finlua:x:65532:65532::/:/sbin/nologin' >"$root/etc/passwd"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"

# The C library's iconv loads its reader of UTF-16 from a module.
for module in gconv-modules UTF-16.so; do add "$libraries"/debs/libc6/usr/lib/*/gconv/$module; done

# The C library, and libpq, which only finlua.postgres loads.
# shellcheck disable=SC2046 # a list of words
add_libraries $(needed "$program") libpq.so.5
loader=$(readelf -l "$program" | sed -n 's/.*interpreter: \(.*\)\]/\1/p')
mkdir -p "$root${loader%/*}"
ln -s "$(find "$root" -name "${loader##*/}" -printf /%P)" "$root$loader"
chmod -R a+rX "$root"
