tandem_room(kernels PUBLIC tandem_base EXCLUDE isa/avx2.cc isa/avx512.cc isa/avx512_bf16.cc)
target_compile_options(tandem_kernels PRIVATE $<IF:$<BOOL:${TANDEM_SANITIZE}>,-O1,-O3>)
# Neither flag changes a value; they let plain loops with comparisons and square roots vectorize.
target_compile_options(tandem_kernels PRIVATE -fno-math-errno -fno-trapping-math)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_sources(tandem_kernels PRIVATE isa/avx2.cc isa/avx512.cc isa/avx512_bf16.cc)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  set(avx512_bf16 ${avx512} -mavx512bf16)
  foreach(isa IN ITEMS avx2 avx512 avx512_bf16)
    set_source_files_properties(isa/${isa}.cc PROPERTIES COMPILE_OPTIONS "${${isa}}")
  endforeach()
endif()
