#!/usr/bin/env bash
# Installs what is missing for each group named: build, test, package, lint, fuzz, arm, python, hosts.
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
  [hosts]="iproute2 libwrap0 openssh-client"
)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tandem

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

# Installing its package would start a server on this machine, so it is only unpacked.
unpack_sshd() {
  if [ -x /usr/sbin/sshd ] || [ -x "$cache/sshd" ] || ! command -v apt-get >/dev/null; then return; fi
  local folder
  mkdir -p "$cache"
  folder=$(mktemp -d)
  chmod 755 "$folder"
  if (cd "$folder" && apt-get download -qq openssh-server 2>/dev/null && dpkg -x ./*.deb .); then
    mv "$folder/usr/sbin/sshd" "$cache/sshd"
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

for group in "$@"; do
  # shellcheck disable=SC2086 # a group is a list of words
  install_packages ${packages[$group]}
  if [ "$group" = python ]; then install_python_packages; fi
  if [ "$group" = hosts ]; then unpack_sshd; install_open_mpi_5; fi
done
