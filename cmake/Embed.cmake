# Compiles the further arguments into `target`, as api/page/embedded_files.h declares them.
# @TANDEM_VERSION@ in a file becomes the version.
function(tandem_embed target)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/generated/embedded_files.cc)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} "-DFILES=${ARGN}" -DVERSION=${PROJECT_VERSION}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${ARGN} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
  # The linter reads unity files before this one exists.
  set_source_files_properties(${output} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

if(NOT CMAKE_SCRIPT_MODE_FILE)
  return()
endif()

# The command above runs this part.
cmake_policy(VERSION 3.22)
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(REPLACE "@TANDEM_VERSION@" ${VERSION} text "${text}")
  string(LENGTH "${text}" size)
  string(HEX "${text}" bytes)
  string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
  string(APPEND entries "      {\"${name}\", {\"${bytes}\", ${size}}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"api/page/embedded_files.h\"

std::span<const tandem::page::EmbeddedFile> tandem::page::embedded_files() {
  static constexpr EmbeddedFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
