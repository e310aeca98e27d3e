#!/usr/bin/env bash
# An object built with AVX or NEON flags may export its table and no code: the linker could choose
# that code for a caller that runs on any processor.
set -euo pipefail
for object in "$@"; do
  case $object in
    */isa/avx* | */isa/neon*)
      echo "checking $object"
      if nm --defined-only --demangle "$object" | grep -E '^[0-9a-f]+ [TW] '; then exit 1; fi
      ;;
  esac
done
