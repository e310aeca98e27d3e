#!/usr/bin/env bash
# Installs what is missing for each group named: build, test, package, lint, fuzz, arm, python.
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A packages=(
  [build]="ca-certificates ccache cmake g++ mold ninja-build pkg-config libboost1.81-dev
    libcli11-dev libcurl4-openssl-dev libfmt-dev libhwloc-dev libpcre2-dev libspdlog-dev libssl-dev
    libutf8proc-dev nlohmann-json3-dev prometheus-cpp-dev libgrpc++-dev libprotobuf-dev
    protobuf-compiler protobuf-compiler-grpc libopenmpi-dev openmpi-bin python3 python3-venv"
  [test]="chromium iproute2 libboost-context1.81-dev libgmock-dev libgtest-dev"
  [package]="dpkg-dev file"
  # Before 22, clang-tidy also checks all system headers, and takes three times as long.
  [lint]="clang-format-19 clang-tidy-22 node-typescript"
  [fuzz]="clang-19 libclang-rt-19-dev"
  [arm]="ccache cmake g++-aarch64-linux-gnu googletest libfmt-dev ninja-build qemu-user"
  [python]="python3 python3-venv"
)

install_packages() {
  local missing=() sudo=() package
  if ! grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; then
    echo "This is not Debian 12, so nothing is installed. It needs the equivalents of: $*" >&2
    return
  fi
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if [ "$(id -u)" != 0 ]; then
    if ! command -v sudo >/dev/null; then
      echo "error: packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    sudo=(sudo)
  fi
  echo "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_python_packages() {
  # TGI's client asks for an older huggingface_hub than transformers allows, and works with this one.
  local tgi_client=text-generation==0.7.0
  cmp -s <(cat tools/requirements.txt; echo "$tgi_client") .venv/installed.txt && return
  python3 -m venv .venv
  .venv/bin/pip install --quiet --no-warn-conflicts --requirement tools/requirements.txt
  .venv/bin/pip install --quiet --no-deps "$tgi_client"
  (cat tools/requirements.txt; echo "$tgi_client") >.venv/installed.txt
}

for group in "$@"; do
  # shellcheck disable=SC2086 # a group is a list of words
  install_packages ${packages[$group]}
  if [ "$group" = python ]; then install_python_packages; fi
done
