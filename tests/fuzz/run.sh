#!/usr/bin/env bash
# Runs each fuzzer from its seeds. Corpora and findings stay in BUILD.
# Usage: run.sh BUILD SECONDS [TARGET...]
set -euo pipefail
here=$(dirname "$0")
build=$1
seconds=$2
shift 2
[ $# -gt 0 ] || set -- safetensors gguf tokenizer jinja request schema regex

for target in "$@"; do
  corpus=$build/corpus/$target
  mkdir -p "$corpus"
  # A line is a seed, in which \0 is a zero byte.
  number=0
  while IFS= read -r seed; do
    printf '%s' "$seed" | sed 's/\\0/\x0/' >"$corpus/seed-$((number += 1))"
  done <"$here/seeds/$target.txt"
  "$build/tests/fuzz/fuzz_$target" "$corpus" -max_total_time="$seconds" -max_len=4096 -timeout=20 \
    -artifact_prefix="$build/$target-"
done
