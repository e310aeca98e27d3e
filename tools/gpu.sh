#!/usr/bin/env bash
# Usage: gpu.sh pack | check [PART...] | bench [ARGUMENT...]
# `pack` puts the built programs and their libraries into one small archive. The others need only
# that, this tree, Python with PyTorch, and CUDA's compute-sanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."
archive=build/gpu-kit.tar.gz
kit=$(mktemp -d)
trap 'rm -r "$kit"' EXIT

pack() {
  if [ ! -f build/libtandem-cuda.so ]; then
    echo "error: this build has no CUDA library. Install the CUDA toolkit, 12.3 or newer" >&2
    exit 1
  fi
  for file in build/{tandem,libtandem-cuda.so,gpu_kernels} build/tests/{cuda/cuda,exactness/{exactness,layouts}}_test; do
    strip -o "$kit/$(basename "$file")" "$file"
  done
  # The C and C++ runtimes are the machine's own, since its NVIDIA driver uses them too.
  mkdir "$kit/lib"
  ldd "$kit"/{tandem,exactness_test} | awk '$2 == "=>" { print $3 }' | sort -u |
    grep -Ev '/lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so' | xargs cp -t "$kit/lib"
  tar -C "$kit" -cf - . | gzip -1 >"$archive"
  du -h "$archive"
}

# Runs one of the kit's programs, perhaps under another.
with_kit() { LD_LIBRARY_PATH="$kit/lib:${LD_LIBRARY_PATH:-}" TANDEM_FIXTURES=tests/fixtures "$@"; }

# Runs a test program in as many parts at once as its first argument says. A part that hangs
# is stopped.
sharded() {
  local parts=$1 failed=0 pids=() part
  shift
  for ((part = 0; part < parts; ++part)); do
    GTEST_TOTAL_SHARDS=$parts GTEST_SHARD_INDEX=$part with_kit timeout "${GPU_CHECK_SECONDS:-150}" "$@" \
      >"$kit/$part.log" 2>&1 &
    pids+=($!)
  done
  for part in "${!pids[@]}"; do
    wait "${pids[part]}" || failed=1
    cat "$kit/$part.log"
  done
  return $failed
}

check_part() {
  case $1 in
    operations) sharded 4 "$kit/cuda_test" ;;
    exactness) sharded 4 "$kit/exactness_test" --gtest_filter='*.OnTheGpu*' ;;
    ranks)
      sharded 1 mpirun --allow-run-as-root --oversubscribe --bind-to none -n 2 "$kit/layouts_test" \
        --gtest_filter='GpuRanks.*' ;;
    memcheck | racecheck | synccheck)
      sharded 4 compute-sanitizer --tool "$1" --error-exitcode 1 --num-cuda-barriers 32 "$kit/cuda_test" \
        --gtest_filter='*/Operations.*/int8:*.Products*/int4:*.Latent*/f32:-*StartUp*:*RealModels*:*Underflow*' ;;
    server) python3 bench/gpu_hashes.py "$kit" ;;
    *) echo "error: $1 is no part of the check" >&2 && return 1 ;;
  esac
}

check() {
  local part verdicts=() failed=0 start
  [ $# -gt 0 ] || set -- operations exactness memcheck racecheck synccheck server \
    $(command -v mpirun >/dev/null && echo ranks)
  for part in "$@"; do
    start=$SECONDS
    if check_part "$part"; then verdicts+=("$part: passed"); else verdicts+=("$part: FAILED") failed=1; fi
    verdicts[-1]+=" in $((SECONDS - start)) s"
  done
  printf '%s\n' "${verdicts[@]}"
  return $failed
}

if [ "$1" = pack ]; then
  pack
  exit
fi
tar -C "$kit" -xf "$archive"
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
if [ "$1" = check ]; then check "${@:2}"; else python3 bench/gpu.py "$kit" "${@:2}"; fi
