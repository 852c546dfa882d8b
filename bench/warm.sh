#!/usr/bin/env bash
# Prints engine/install/warm.ld: warm.sh CALLGRIND_OUTPUT
# That is of build/dist/work/finlua at work on a cluster, run with --dump-instr=yes --compress-pos=no
# --compress-strings=no. The objects that it names can only change with OpenSSL's version.
set -euo pipefail
cd "$(dirname "$0")/.."

# Lines of "ADDRESS 0 OBJECT" where each object's code begins, and of "ADDRESS 1" for what has run.
addresses() {
  awk '/^Linker script and memory map/ { is_placed = 1 }
    is_placed && /^ \.text/ && NF == 4 { print $2, 0, $4 }' build/dist/work/finlua.map
  awk '/^ob=/ { is_ours = /finlua$/ } is_ours && /^0x/ { print $1, 1 }' "$1"
}

objects=$(addresses "$1" | awk '{ $1 = substr($1, 3); while (length($1) < 16) $1 = "0" $1; print }' | LC_ALL=C sort |
  awk '!$2 { object = $3 } $2 { print object }' | sed -nE 's/.*\((lib(crypto|ssl|default|common)-.*)\)/\1/p' | LC_ALL=C sort -u)

echo "/* The parts of OpenSSL that a running engine uses, side by side. Linux maps 64 KiB around each page"
echo " * that is touched, so scattered they would make nearly all of it resident. bench/warm.sh writes this. */"
for section in text rodata; do
  echo "SECTIONS { .$section.warm : {"
  for object in $objects; do printf '*:%s(.%s*) ' "$object" "$section"; done | fold -sw 120 | sed 's/ $//'
  printf '\n} } INSERT BEFORE .%s;\n' "$section"
done
