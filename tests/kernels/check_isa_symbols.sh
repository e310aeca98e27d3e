#!/usr/bin/env bash
# An object built with an instruction set's flags may export its table and no code: the linker could
# choose that code for a caller that runs on any processor. Nor may it use a later extension.
set -euo pipefail

# In 64-bit code, only EVEX instructions start with this byte.
evex=$'^ *[0-9a-f]+:\t62 '
tiles='tmm|tilecfg'
forbid() {
  if objdump --disassemble --insn-width=16 "$object" | LC_ALL=C grep -E "$1"; then exit 1; fi
}

for object in "$@"; do
  [[ $object == */tandem_cpu.dir/isa/* ]] || continue
  echo "checking $object"
  if nm --defined-only --demangle "$object" | grep -E '^[0-9a-f]+ [TW] '; then exit 1; fi
  case $(basename "$object" .cc.o) in
    avx2) forbid "$evex|vpdp|$tiles" ;;
    avx_vnni) forbid "$evex|$tiles" ;;
    avx512_plain) forbid "vpdp|bf16ps|$tiles" ;;
    avx512_vnni) forbid "\{vex\}|bf16ps|$tiles" ;;
    avx512_bf16) forbid "$tiles" ;;
  esac
done
