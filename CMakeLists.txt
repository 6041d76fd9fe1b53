cmake_minimum_required(VERSION 4.4)
project(layerprof LANGUAGES CXX)

option(LAYERPROF_TESTS "Build the C++ tests" OFF)
option(LAYERPROF_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # no modules are used, and scanning preprocesses every file twice
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

set(conda_hint "conda-forge has a newer one: see environment.yml and docs/install.md.")
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "layerprof needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. ${conda_hint}")
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PkgConfig REQUIRED)
pkg_check_modules(HWY IMPORTED_TARGET libhwy)
if(NOT HWY_FOUND)
  message(FATAL_ERROR "Highway is missing: install libhwy-dev (Debian, Ubuntu) or libhwy (conda-forge).")
elseif(HWY_VERSION VERSION_LESS 1.0.3)
  message(FATAL_ERROR "layerprof needs Highway 1.0.3 or later, and this is ${HWY_VERSION}. ${conda_hint}")
endif()

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-Wall -Wextra)
if(LAYERPROF_SANITIZE)
  add_compile_options(-Og -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  # This build is for tests, and vector code is slow to compile, so it omits AVX-512 code if
  # this machine cannot run it.
  include(CheckSourceRuns)
  check_source_runs(CXX [[int main() { return !__builtin_cpu_supports("avx512f"); }]] RUNS_AVX512)
  if(NOT RUNS_AVX512)
    add_compile_definitions(HWY_BROKEN_TARGETS=HWY_AVX3)
  endif()
else()
  add_compile_options(-O3)
endif()

# Nearly every file includes these, so they are precompiled.
set(common_headers <algorithm> <array> <cmath> <cstddef> <cstdint> <cstdlib> <cstring>
    <functional> <map> <memory> <new> <span> <string> <string_view> <tuple> <vector>)
set(layer_headers ${common_headers} <omp.h> ${PROJECT_SOURCE_DIR}/layers/variant.hpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  list(APPEND layer_headers <immintrin.h>)
endif()

add_subdirectory(layers)
if(SKBUILD)
  add_subdirectory(harness)
endif()
if(SKBUILD OR LAYERPROF_TESTS)
  add_subdirectory(harness/translator)
endif()
if(LAYERPROF_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
