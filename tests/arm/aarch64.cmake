# Debian's cross compiler, and QEMU to run what it builds.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
# So that QEMU needs no Arm libraries. The linker warns of getaddrinfo, which no test calls.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
# Armv8.2 with the dot product: an instruction from a later extension would trap.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu neoverse-n1)
