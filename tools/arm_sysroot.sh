#!/usr/bin/env bash
# Unpacks Debian's arm64 builds of the server's libraries, and builds XGrammar for Arm beside them.
# Usage: arm_sysroot.sh FOLDER. It leaves FOLDER/sysroot and FOLDER/xgrammar.
set -euo pipefail
folder=$(realpath -m "$1")
sysroot=$folder/sysroot
packages=(libboost1.81-dev libc6-dev libcli11-dev libcurl4-openssl-dev libedit-dev libfmt-dev
  libhwloc-dev libpcre2-dev libspdlog-dev libssl-dev libutf8proc-dev
  nlohmann-json3-dev prometheus-cpp-dev)

# This apt has the machine's sources, but a state of its own. Adding arm64 to the machine's could
# remove some of its packages.
unpack_packages() {
  local state=$folder/apt package link
  rm -rf "$state" "$sysroot"
  mkdir -p "$state"/{lists,archives}/partial "$sysroot"
  touch "$state/status"
  cat >"$state/apt.conf" <<END
#clear APT::Architectures;
#clear APT::Update;
APT { Architecture arm64; Architectures { arm64; }; Sandbox::User "$(id -un)"; };
Dir { State "$state"; State::status "$state/status"; Cache "$state"; };
END
  apt-get -c "$state/apt.conf" -qq update
  apt-get -c "$state/apt.conf" -qq install --download-only --no-install-recommends "${packages[@]}"
  for package in "$state"/archives/*.deb; do dpkg -x "$package" "$sysroot"; done
  find "$sysroot" -type l -lname '/*' | while read -r link; do
    ln -sfn "$sysroot$(readlink "$link")" "$link"
  done
  rm -r "$state"
}

if [ "$(cat "$sysroot/unpacked" 2>/dev/null)" != "${packages[*]}" ]; then
  echo "Unpacking arm64 libraries in $sysroot"
  unpack_packages
  echo "${packages[*]}" >"$sysroot/unpacked"
fi

mkdir -p "$folder/path"
for tool in g++ ar; do ln -sf "$(command -v aarch64-linux-gnu-$tool)" "$folder/path/$tool"; done
PATH=$folder/path:$PATH "$(dirname "$0")/build_xgrammar.sh" "$folder/xgrammar"
