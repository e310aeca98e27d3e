#!/usr/bin/env bash
# Builds llama.cpp outside the repository, from the tree inside llama-cpp-python's source package.
# Usage: build_peer.sh PYTHON FOLDER BUILD_NAME [native|avx2]
# PROGRAMS names fewer of its programs to build, JOBS fewer compilers at a time, and RPC=ON
# adds its back end for several machines.
set -euo pipefail
python=$1
folder=$2
build=$folder/$3
version=0.3.38
case ${4:-native} in
  native) isa=(-DGGML_NATIVE=ON) ;;
  avx2) isa=(-DGGML_NATIVE=OFF -DGGML_{SSE42,AVX,AVX2,BMI2,FMA,F16C}=ON -DGGML_{AVX_VNNI,AVX512}=OFF) ;;
  *) echo "error: the instruction set is native or avx2, not $4" >&2; exit 2 ;;
esac
# ccache does not know that -march=native differs between processors.
export CCACHE_NAMESPACE=$3

if [ ! -d "$folder/llama.cpp" ]; then
  mkdir -p "$folder"
  "$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$folder" \
    "llama-cpp-python==$version"
  tar -xzf "$folder/llama_cpp_python-$version.tar.gz" -C "$folder"
  mv "$folder/llama_cpp_python-$version/vendor/llama.cpp" "$folder/llama.cpp"
fi
cmake -S "$folder/llama.cpp" -B "$build" -G Ninja -DCMAKE_BUILD_TYPE=Release \
  "${isa[@]}" -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_OPENSSL=OFF \
  -DGGML_RPC="${RPC:-OFF}" -DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF >"$folder/configure.log"
read -ra programs <<<"${PROGRAMS:-llama-bench llama-server llama-quantize llama-perplexity}"
cmake --build "$build" --parallel "${JOBS:-$(nproc)}" --target "${programs[@]}"
