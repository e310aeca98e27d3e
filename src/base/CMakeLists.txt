tandem_room(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
            PRIVATE OpenSSL::Crypto PkgConfig::hwloc spdlog::spdlog)
target_compile_definitions(tandem_base PUBLIC TANDEM_VERSION="${PROJECT_VERSION}")

# GCC 13 misjudges the size of a buffer in fmt's code for printing floats, which lands here.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^13\\.")
  target_compile_options(tandem_base PRIVATE -Wno-array-bounds -Wno-stringop-overflow)
endif()
