#!/usr/bin/env bash
# Prints engine/install/warm.ld: warm.sh CALLGRIND_OUTPUT
# That is of build/dist/work/finlua at work on a cluster, run with --dump-instr=yes --compress-pos=no
# --compress-strings=no. Link it with an empty warm.ld first: callgrind places only what is in .text.
# The objects that it names can only change with the versions of OpenSSL and libyaml.
set -euo pipefail
cd "$(dirname "$0")/.."

# Lines of "ADDRESS 0 OBJECT" where each object's code begins, and of "ADDRESS 1" for what has run.
addresses() {
  awk '/^Linker script and memory map/ { is_placed = 1 }
    is_placed && /^ \.text/ && NF == 4 { print $2, 0, $4 }' build/dist/work/finlua.map
  awk '/^ob=/ { is_ours = /finlua$/ } is_ours && /^0x/ { print $1, 1 }' "$1"
}

objects=$(addresses "$1" | awk '{ $1 = substr($1, 3); while (length($1) < 16) $1 = "0" $1; print }' | LC_ALL=C sort |
  awk '!$2 { object = $3 } $2 { print object }' |
  sed -nE 's/.*\((lib(crypto|ssl|default|common)-.*)\)/*:\1/p; s/.*\/(libyaml\.a)\((.*)\)/*\1:\2/p' | LC_ALL=C sort -u)
whole='*crt*.o *libc_nonshared.a: *.ltrans.o *liblua5.4.a: *libev.a: *libnghttp2.a: *libprotobuf-nanopb.a:'

# place SECTION BEFORE|AFTER OTHER, with the section's input on standard input
place() {
  echo "SECTIONS { $1 : {"
  paste -sd ' ' | fold -sw 120 | sed 's/ $//'
  echo "} } INSERT $2 $3;"
}

cat <<'EOF'
/* What a running engine uses, side by side, and away from what it does not. Linux maps 64 KiB around
 * each page that is touched, so mixed they would nearly all be resident. bench/warm.sh writes this. */
EOF
set -f
printf '*(.rodata.%s*)\n' bindings_lua_finlua_{internal_{commands,testing,types},testing,engine} engine_install_chart examples |
  place .rodata.cold AFTER .rodata
for section in text rodata; do
  for object in $objects $whole; do echo "$object(.$section*)"; done | place ".$section.warm" BEFORE ".$section"
done
