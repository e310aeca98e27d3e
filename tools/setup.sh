#!/usr/bin/env bash
# Installs what is missing for each group named: build, cluster, test, package, lint, fuzz, arm,
# python, hosts. On a system that it does not know, or after --check, it only lists that.
set -euo pipefail
cd "$(dirname "$0")/.."

# Systems that derive from Ubuntu name it too.
# shellcheck disable=SC1090 # it is the system's file
system=$(. "${OS_RELEASE:-/etc/os-release}" 2>/dev/null && echo "${UBUNTU_CODENAME:-${VERSION_CODENAME:-}}") || true
compiler="g++ mold" browser=chromium python=python3 sshd_needs=
recent="libboost-dev libpcre2-dev nlohmann-json3-dev prometheus-cpp-dev"
recent_for_tests="libboost-context-dev libgmock-dev libgtest-dev"
case $system in
  bookworm) recent=${recent/boost/boost1.81} recent_for_tests=${recent_for_tests/context/context1.81} ;;
  trixie) sshd_needs=libwtmpdb0 ;;
  noble) browser= ;; # Ubuntu has Chromium only as a snap
  jammy) browser='' compiler="g++ g++-12" python=python3.11 recent='' recent_for_tests= ;; # see backport.sh
  *) system=other ;;
esac

declare -A packages=(
  [build]="ca-certificates ccache cmake $compiler ninja-build pkg-config $recent
    libcli11-dev libcurl4-openssl-dev libedit-dev libfmt-dev libhwloc-dev libspdlog-dev
    libssl-dev libutf8proc-dev python3 python3-venv"
  [cluster]="libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc libopenmpi-dev
    openmpi-bin"
  [test]="$browser dpkg-dev file git iproute2 $recent_for_tests openssl procps"
  [package]="dpkg-dev file"
  # Before 22, clang-tidy also checks all system headers, and takes three times as long.
  [lint]="clang-format-19 clang-tidy-22 node-typescript"
  [fuzz]="clang-19 libclang-rt-19-dev"
  [arm]="ccache cmake g++-aarch64-linux-gnu googletest libfmt-dev ninja-build qemu-user"
  [python]="$python $python-venv"
  [hosts]="iproute2 libwrap0 openssh-client $sshd_needs"
)
# For other systems: a program or a header, and what provides it.
declare -A needs=(
  [build]="g++=GCC 12, cmake=CMake 3.22, ninja=Ninja, pkg-config=pkg-config, python3=Python 3 with venv,
    boost/beast/version.hpp=Boost 1.81, CLI/Version.hpp=CLI11 2.1, curl/curl.h=libcurl 7.81,
    histedit.h=libedit, fmt/core.h=fmt 8, hwloc.h=hwloc 2.4, pcre2.h=PCRE2 10.40, spdlog/version.h=spdlog 1.9,
    openssl/ssl.h=OpenSSL 3, utf8proc.h=utf8proc, nlohmann/json.hpp=nlohmann-json 3.11,
    prometheus/registry.h=prometheus-cpp 1"
  [test]="gmock/gmock.h=GoogleTest 1.12, boost/context/fiber.hpp=Boost.Context, git=Git,
    chromium=Chromium, openssl=OpenSSL's command, mpirun=Open MPI 4.1, grpc_cpp_plugin=gRPC 1.30"
  [package]="dpkg-shlibdeps=dpkg-dev"
  [lint]="clang-format-19=clang-format 19, run-clang-tidy-22=clang-tidy 22, tsc=TypeScript"
  [fuzz]="clang++-19=Clang 19"
  [arm]="aarch64-linux-gnu-g++=GCC for AArch64, qemu-aarch64=QEMU"
  [python]="python3=Python 3.11 with venv"
)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tandem
may_install=true
if [ "${1:-}" = --check ]; then may_install=false && shift; fi

is_present() {
  if [[ $1 != *.h && $1 != *.hpp ]]; then command -v "$1" >/dev/null && return; return 1; fi
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | "${CXX:-g++}" -E -x c++ - &>/dev/null
}

list_missing() {
  local missing=() group need each
  for group in "$@"; do
    IFS=, read -ra each <<<"$(tr -s ' \n' ' ' <<<"${needs[$group]:-}")"
    for need in "${each[@]}"; do
      need=${need# } && need=${need% }
      [ -z "$need" ] || is_present "${need%%=*}" || missing+=("${need#*=} (${need%%=*})")
    done
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "error: install these, or newer versions, with their development files:" >&2
  printf '  %s\n' "${missing[@]}" >&2
  echo "Set-up is automatic only on Debian 12 and 13, and Ubuntu 22.04 and 24.04." >&2
  exit 1
}

install_packages() {
  local missing=() sudo=() group package
  for group in "$@"; do
    for package in ${packages[$group]}; do
      [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
        missing+=("$package")
    done
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if [ "$(id -u)" != 0 ]; then sudo=(sudo); fi
  if ! $may_install || ! command -v "${sudo[0]:-apt-get}" >/dev/null; then
    echo "error: packages are missing. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_python_packages() {
  # TGI's client asks for an older huggingface_hub than transformers allows, and works with this one.
  local tgi_client=text-generation==0.7.0
  cmp -s <(cat tools/requirements{,-release}.txt; echo "$tgi_client") .venv/installed.txt && return
  "$python" -m venv .venv
  .venv/bin/pip install --quiet --no-warn-conflicts --requirement tools/requirements.txt
  .venv/bin/pip install --quiet --no-deps "$tgi_client"
  (cat tools/requirements{,-release}.txt; echo "$tgi_client") >.venv/installed.txt
}

# Installing its package would start a server on this machine, so it is only unpacked.
unpack_sshd() {
  if [ -x /usr/sbin/sshd ] || [ -d "$cache/openssh" ] || ! command -v apt-get >/dev/null; then return; fi
  local folder
  mkdir -p "$cache"
  folder=$(mktemp -d)
  chmod 755 "$folder"
  if (cd "$folder" && apt-get download -qq openssh-server 2>/dev/null && dpkg -x ./*.deb .); then
    mv "$folder/usr" "$cache/openssh"
  else
    echo "openssh-server cannot be downloaded, so the tests over ssh will be skipped" >&2
  fi
  rm -r "$folder"
}

# The version of Debian 13, beside the system's own. OPEN_MPI_5 may name another.
install_open_mpi_5() {
  local version=${OPEN_MPI_5:-5.0.7} prefix=$cache/openmpi5
  if [ "$(cat "$prefix/installed.txt" 2>/dev/null)" = "$version" ]; then return; fi
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is missing, so the tests under Open MPI 5 will be skipped" >&2
    return
  fi
  echo "Installing Open MPI $version in $prefix"
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "openmpi=$version" >/dev/null
  # A folder for PATH. Only the ranks get these libraries, which would not suit ssh or Python.
  mkdir "$prefix/path"
  printf '#!/usr/bin/env bash\nexec %q -x LD_LIBRARY_PATH=%q "$@"\n' "$prefix/bin/mpirun" "$prefix/lib" \
    >"$prefix/path/mpirun"
  chmod +x "$prefix/path/mpirun"
  echo "$version" >"$prefix/installed.txt"
}

if [ "$system" = other ]; then list_missing "$@"; else install_packages "$@"; fi
for group in "$@"; do
  if [ "$group" = python ]; then install_python_packages; fi
  if [ "$group" = hosts ]; then unpack_sshd; install_open_mpi_5; fi
done
