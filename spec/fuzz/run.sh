#!/usr/bin/env bash
# Fuzzes each target for SECONDS, under ASan and UBSan. Needs clang and libclang-rt-dev.
# An input that fails is left in build-fuzz/found; once it is mended, it belongs in corpus/.
set -euo pipefail
cd "$(dirname "$0")/../.."

corpus=spec/fuzz/corpus
all=$(cd $corpus && echo *)
usage() { echo "usage: $0 SECONDS [TARGET...]; the targets are: $all" >&2 && exit 2; }

[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || usage
seconds=$1
shift
read -ra targets <<<"${*:-$all}"
for target in "${targets[@]}"; do [[ " $all " == *" $target "* ]] || usage; done

cmake --preset sanitize -B build-fuzz -DCMAKE_C_COMPILER=clang -DFINLUA_FUZZ=ON \
  -DCMAKE_C_FLAGS="-O1 -fsanitize=fuzzer-no-link" >/dev/null
cmake --build build-fuzz --target fuzzer -j "$(getconf _NPROCESSORS_ONLN)" >/dev/null

status=0
for target in "${targets[@]}"; do
  log=build-fuzz/$target.log
  mkdir -p "build-fuzz/grown/$target" build-fuzz/found
  if FINLUA_FUZZ_TARGET=$target build-fuzz/spec/fuzz/fuzzer -max_total_time="$seconds" -timeout=60 \
    -max_len=4096 -dict=spec/fuzz/words.dict -artifact_prefix="build-fuzz/found/$target-" \
    "build-fuzz/grown/$target" "$corpus/$target" >"$log" 2>&1; then
    echo "$target: $(tail -n 1 "$log")"
  else
    tail -n 60 "$log"
    echo "FAILED: $target; the whole log is $log"
    status=1
  fi
done
exit "$status"
