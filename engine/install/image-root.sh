#!/bin/sh
# Fills a folder with all that the image holds: image-root.sh PROGRAM FOLDER
set -eu
program=$1 root=$2

mkdir -p "$root/usr/bin" "$root/etc/ssl/certs" "$root/var/lib/dpkg/status.d"
install -m 755 "$program" "$root/usr/bin/finlua"
strip "$root/usr/bin/finlua"
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
echo 'finlua:x:65532:65532::/:/sbin/nologin' >"$root/etc/passwd"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"

# Each library comes with its package's record and licence, which is where scanners look.
for library in $(ldd "$program" | grep -o '/[^ ]*'); do
  install -D -m 755 "$library" "$root$library"
  package=$(dpkg-query -S "*/$(basename "$(realpath "$library")")" | sed 's/:.*//;q')
  dpkg-query -s "$package" >"$root/var/lib/dpkg/status.d/$package"
  if [ -f "/usr/share/doc/$package/copyright" ]; then
    install -D -m 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
  fi
done
chmod -R a+rX "$root"
