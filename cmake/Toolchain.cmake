set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Only the kernels gain from -O3, and ask for it themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Most of a small file's time goes into headers and their templates, so a library's files are
# compiled in batches. No two of them may use one name in their anonymous namespaces. A file with
# flags of its own stays apart.
option(CMAKE_UNITY_BUILD "Compile the files of a library in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16 CACHE STRING "Files in a batch, or 0 for the whole library")

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold TANDEM_HAS_MOLD)
if(TANDEM_HAS_MOLD)
  add_link_options(-fuse-ld=mold)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# A fused multiply-add that the source did not ask for would change the bits.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor
                    -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC reports these falsely: inside std::string, std::variant and its own intrinsics, and from 13 on
  # for every reference that a temporary view, such as a JsonField, gives into its document.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized
                      $<$<VERSION_GREATER_EQUAL:${CMAKE_CXX_COMPILER_VERSION},13>:-Wno-dangling-reference>)
endif()
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-subobject-linkage)
endif()
if(TANDEM_WERROR)
  add_compile_options(-Werror)
endif()
if(TANDEM_SANITIZE)
  add_compile_options(-fsanitize=${TANDEM_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1 -D_GLIBCXX_ASSERTIONS)
  if(TANDEM_SANITIZE STREQUAL thread)
    add_compile_options(-Wno-tsan) # about a fence in Asio
  endif()
  add_link_options(-fsanitize=${TANDEM_SANITIZE})
endif()
