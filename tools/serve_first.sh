#!/usr/bin/env bash
# Serves the first model that fits in memory and can be had.
# Usage: serve_first.sh MODEL... -- [FLAG...]
set -uo pipefail
tandem=$(dirname "$0")/../build/tandem
unavailable=69 # tandem's exit status when it can neither find nor download a model

models=()
while [ "$1" != -- ]; do
  models+=("$1")
  shift
done
shift

for model in "${models[@]}"; do
  # A plan needs only the config, so a model that is too large is never downloaded.
  if [ "$model" != "${models[-1]}" ] && [[ $("$tandem" plan "$model" 2>&1) == *"no: the model needs"* ]]; then
    echo "$model does not fit in memory. Trying the next model instead." >&2
    continue
  fi
  "$tandem" serve "$model" "$@" &
  server=$!
  trap 'kill "$server" 2>/dev/null; wait "$server"; exit' INT TERM
  wait "$server"
  status=$?
  if [ $status != $unavailable ] || [ "$model" = "${models[-1]}" ]; then exit $status; fi
  echo "Trying the next model instead." >&2
done
