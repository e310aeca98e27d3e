#!/usr/bin/env bash
# Ubuntu 22.04 lacks prometheus-cpp, and its Boost, nlohmann-json, PCRE2 and GoogleTest are too old.
# This takes them from the packages of 24.04, without root, and leaves the system alone.
# Usage: backport.sh FOLDER. It leaves them in FOLDER/usr.
set -euo pipefail
folder=$(realpath -m "$1")
stamp=$(sha256sum <"$0")
if [ "$(cat "$folder/built" 2>/dev/null)" = "$stamp" ]; then exit; fi
# shellcheck disable=SC2016 # apt fills it in
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Ubuntu' 'Suite: jammy' | sed -n 1p)
if [ -z "$mirror" ]; then
  echo "error: apt knows no mirror of Ubuntu. As root, run: apt-get update" >&2
  exit 1
fi

echo "Taking five libraries from Ubuntu 24.04"
work=$folder/work
rm -rf "$folder"
mkdir -p "$work/lists/partial"
cd "$work"
# This apt has the machine's mirror and keys, but a state of its own.
printf '%s\n' "deb $mirror noble main universe" "deb-src $mirror noble universe" >sources.list
touch status
cat >apt.conf <<END
#clear APT::Update;
APT::Sandbox::User "$(id -un)";
Dir { State "$work"; State::status "$work/status"; Cache "$work"; };
Dir::Etc { SourceList "$work/sources.list"; SourceParts -; };
END
apt-get -c apt.conf -qq update
apt-get -c apt.conf -qq download googletest libboost1.83-dev libboost-context1.83{-dev,.0} \
  libpcre2-dev nlohmann-json3-dev
for package in *.deb; do dpkg -x "$package" "$folder"; done
# PCRE2 is linked statically, since the system's has the same name.
rm "$folder"/usr/lib/*/libpcre2-*.so
sed -i "s|^prefix=.*|prefix=$folder/usr|" "$folder"/usr/lib/*/pkgconfig/libpcre2-8.pc

# The built packages of these two need a newer libstdc++.
build() {
  cmake -B "build-$1" -S "${@:2}" -G Ninja -DCMAKE_INSTALL_PREFIX="$folder/usr" -DCMAKE_INSTALL_LIBDIR=lib >/dev/null
  cmake --build "build-$1" --target install >/dev/null
}
apt-get -c apt.conf -qq source --download-only prometheus-cpp
tar -xf prometheus-cpp_*.orig.tar.* --one-top-level=source --strip-components=1
build prometheus source -DCMAKE_BUILD_TYPE=Release -DENABLE_PULL=OFF -DENABLE_PUSH=OFF -DENABLE_TESTING=OFF
build googletest "$folder/usr/src/googletest"

install -D source/LICENSE "$folder/licenses/prometheus-cpp.txt"
cd "$folder"
for name in libboost1.83-dev libpcre2-dev nlohmann-json3-dev; do
  cp "usr/share/doc/$name/copyright" "licenses/$name.txt"
done
rm -r "$work"
echo "$stamp" >built
