# Run at build time, with VERSION, SOURCES and OUTPUT. Two builds of one version may round
# differently, so a release is named by its sources too.
file(GLOB_RECURSE files RELATIVE ${SOURCES} ${SOURCES}/*.cc ${SOURCES}/*.cu ${SOURCES}/*.h ${SOURCES}/*.proto)
foreach(file IN LISTS files)
  file(SHA256 ${SOURCES}/${file} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash ${hashes})
string(SUBSTRING ${hash} 0 12 hash)
if(EXISTS ${SOURCES}/../.git)
  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=* WORKING_DIRECTORY ${SOURCES}
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "#include \"cluster/rank_arguments.h\"
std::string_view tandem::release() { return \"${VERSION}+${hash}\"; }
std::string_view tandem::source_commit() { return \"${commit}\"; }
")
