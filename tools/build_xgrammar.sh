#!/usr/bin/env bash
# Builds XGrammar's C++ core from its makers' source package, which Debian lacks.
# Usage: build_xgrammar.sh FOLDER. It leaves FOLDER/include and FOLDER/libxgrammar.a.
set -euo pipefail
version=0.2.9
sha256=87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90
folder=$(realpath -m "$1")
stamp=$(sha256sum <"$0")
if [ "$(cat "$folder/built" 2>/dev/null)" = "$stamp" ]; then exit; fi

echo "Building XGrammar $version"
work=$folder/work
rm -rf "$work" "$folder/include"
mkdir -p "$work"
python3 -m venv "$work/venv"
echo "xgrammar==$version --hash=sha256:$sha256" >"$work/requirements.txt"
"$work/venv/bin/pip" download --quiet --no-deps --no-binary xgrammar --dest "$work" \
  --requirement "$work/requirements.txt"
tar -xzf "$work/xgrammar-$version.tar.gz" -C "$work" --strip-components=1
cd "$work"

# Three changes, without which one request could take gigabytes, or minutes. None changes a mask.
change() {
  grep -qF "$2" "$1"
  local text
  text=$(<"$1")
  printf '%s\n' "${text//"$2"/"$3"}" >"$1"
}
# A matcher keeps a byte for each state of the grammar, once for every rule that it visits. No two
# rules share a state, so one table serves them all.
change cpp/earley_parser.h 'fsm_state_flags_cache_[rule_id]' 'fsm_state_flags_cache_[0]'
change cpp/earley_parser.cc 'fsm_state_flags_cache_[rule_id]' 'fsm_state_flags_cache_[0]'
change cpp/earley_parser.cc 'fsm_state_flags_cache_(grammar->NumRules())' 'fsm_state_flags_cache_(1)'
# It parses all the text that a grammar forces, at every step. A draft needs only the start.
change cpp/grammar_matcher.cc 'while (can_find_next_char) {' 'while (can_find_next_char && result.size() < 512) {'

# A mask can be given up. src/grammar/xgrammar/interruption.cc has the function.
advance='bool EarleyParser::Advance(const uint8_t ch, bool debug_print) {'
change cpp/earley_parser.cc "$advance" "void stop_if_interrupted(); $advance stop_if_interrupted();"

# Its own CMake project would take far longer: it parses the same headers for each file,
# and adds debug information and link-time optimization. Here the sources become four files.
while read -r source; do
  case $source in
    cpp/converter_ext/* | cpp/lark_converter.cc | cpp/testing.cc) part=rare ;;
    cpp/*_converter.cc | cpp/structural_tag.cc | cpp/grammar.cc | cpp/grammar_p*.cc) part=parsing ;;
    cpp/earley_parser.cc | cpp/grammar_matcher.cc) part=matching ;;
    *) part=compiling ;;
  esac
  echo "#include \"$source\"" >>$part.cc
done < <(find cpp -name '*.cc' -not -path 'cpp/tvm_ffi/*' | LC_ALL=C sort)

# GCC limits inlining in a large file, which would add 8% to the instructions of a token mask.
printf '%s\n' "compiling.cc -O1 -finline-functions" "parsing.cc -O1" "rare.cc -O0" \
  "matching.cc -O1 -finline-functions --param=inline-unit-growth=200" |
  xargs -L 1 -P "$(nproc)" $(command -v ccache) g++ -c -std=c++17 -w -DNDEBUG \
    -DXGRAMMAR_LOG_CUSTOMIZE=1 -DXGRAMMAR_ENABLE_CPPTRACE=0 -DXGRAMMAR_ENABLE_INTERNAL_CHECK=0 \
    -Iinclude -I3rdparty/picojson -I3rdparty/dlpack/include
rm -f "$folder/libxgrammar.a"
# The linker keeps the first copy of an inline function, so the unoptimized part comes last.
ar rcs "$folder/libxgrammar.a" matching.o compiling.o parsing.o rare.o
cp -r include LICENSE NOTICE "$folder"
sed '/\*\//q' 3rdparty/picojson/picojson.h >"$folder/LICENSE.picojson"
cp -r 3rdparty/dlpack/include/dlpack "$folder/include"
rm -rf "$work"
echo "$stamp" >"$folder/built"
