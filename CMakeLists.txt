cmake_minimum_required(VERSION 3.18...3.30)
# Whatever fails here, pip goes on to install the package without kernels: see pyproject.toml.
project(stapes LANGUAGES CXX)

option(STAPES_STRICT "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(Threads REQUIRED)
find_package(nanobind CONFIG REQUIRED)

# STABLE_ABI takes effect only where the wheel asks for it, as those of a release do.
nanobind_add_module(_kernels NOMINSIZE NB_SUPPRESS_WARNINGS STABLE_ABI
                    kernels/bindings.cpp kernels/cpu.cpp kernels/pool.cpp kernels/sequences/bindings.cpp)
target_link_libraries(_kernels PRIVATE Threads::Threads)

function(choose_flags result gnu_flags msvc_flags)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
    set(gnu_flags "${msvc_flags}")
  elseif(MSVC) # clang-cl
    string(REGEX REPLACE "(^| )-" "\\1/clang:-" gnu_flags "${gnu_flags}")
  endif()
  set(${result} "${gnu_flags}" PARENT_SCOPE)
endfunction()

# One source for each kernel set, compiled with that set's instructions alone.
function(add_kernel_set name gnu_flags msvc_flags)
  choose_flags(flags "${gnu_flags}" "${msvc_flags}")
  target_sources(_kernels PRIVATE kernels/sets/${name}.cpp)
  set_source_files_properties(kernels/sets/${name}.cpp PROPERTIES COMPILE_FLAGS "${flags}")
endfunction()

# A set that is left out if the compiler or the assembler is too old for `sample`. If not, STAPES_<NAME> is defined.
function(add_recent_kernel_set name gnu_flags msvc_flags sample)
  string(TOUPPER ${name} upper)
  choose_flags(CMAKE_REQUIRED_FLAGS "${gnu_flags}" "${msvc_flags}")
  check_cxx_source_compiles("${sample}" COMPILES_${upper})
  if(COMPILES_${upper})
    add_kernel_set(${name} "${gnu_flags}" "${msvc_flags}")
    set_property(SOURCE kernels/cpu.cpp APPEND PROPERTY COMPILE_DEFINITIONS STAPES_${upper})
  else()
    message(WARNING "This compiler cannot build the kernel set ${name}, so its CPUs will get a slower one.")
  endif()
endfunction()

# The compiler knows its target; the host's processor name may be another's.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#if !defined(__x86_64__) && !defined(_M_X64)\n#error\n#endif\nint main() {}" TARGETS_X86)
check_cxx_source_compiles("#if !defined(__aarch64__) && !defined(_M_ARM64)\n#error\n#endif\nint main() {}" TARGETS_ARM)

add_kernel_set(portable "" "")
if(TARGETS_X86)
  target_compile_definitions(_kernels PRIVATE STAPES_X86)
  set(avx512 "-mavx2 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl")
  add_kernel_set(avx2 "-mavx2 -mfma" /arch:AVX2)
  add_recent_kernel_set(avx2_vnni "-mavx2 -mfma -mavxvnni" /arch:AVX2 "#include <immintrin.h>
    __m256i x;
    int main() { x = _mm256_dpbusd_avx_epi32(x, x, x); }")
  add_kernel_set(avx512_base "${avx512}" /arch:AVX512)
  add_kernel_set(avx512_vnni "${avx512} -mavx512vnni" /arch:AVX512)
  add_kernel_set(avx512_bf16 "${avx512} -mavx512vnni -mavx512bf16" /arch:AVX512)
elseif(TARGETS_ARM)
  target_compile_definitions(_kernels PRIVATE STAPES_ARM)
  add_kernel_set(neon_base "" "")
  add_kernel_set(neon_dot "-march=armv8.2-a+dotprod" "")
  add_recent_kernel_set(neon_i8mm "-march=armv8.2-a+dotprod+i8mm" "" "#include <arm_neon.h>
    int32x4_t x;
    int8x16_t s;
    uint8x16_t u;
    int main() { x = vusdotq_s32(vusmmlaq_s32(vmmlaq_s32(x, s, s), u, s), u, s); }")
endif()

# Left to fuse products and sums as it likes, the compiler would round one tile unlike another.
if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  # By default it hides an `extern constexpr` set from the linker, and constants from nested lambdas.
  target_compile_options(_kernels PRIVATE /permissive- /Zc:externConstexpr /Zc:lambda /W3
                                          $<$<BOOL:${STAPES_STRICT}>:/WX>)
elseif(MSVC)
  target_compile_options(_kernels PRIVATE /clang:-ffp-contract=off /W3 $<$<BOOL:${STAPES_STRICT}>:/WX>)
else()
  target_compile_options(_kernels PRIVATE -ffp-contract=off -fno-math-errno -Wall -Wextra
                                          $<$<BOOL:${STAPES_STRICT}>:-Werror>)
endif()

if(MINGW)
  # Python does not look for MinGW's libraries on the PATH.
  target_link_options(_kernels PRIVATE -static)
  if(TARGETS_X86 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # On Windows GCC spills vectors with aligned moves to a stack that it has not aligned.
    target_compile_options(_kernels PRIVATE -Wa,-muse-unaligned-vector-move)
  endif()
endif()

install(TARGETS _kernels LIBRARY DESTINATION stapes)
