# Everything here is installed into the Python package, next to the layer library.
set(native layerprof/_native)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(nlohmann_json 3.10 QUIET)
if(NOT nlohmann_json_FOUND)
  message(FATAL_ERROR "nlohmann/json is missing: install nlohmann-json3-dev (Debian, Ubuntu) or "
                      "nlohmann_json (conda-forge).")
endif()

# The options that instrument a kernel for the tracer. The built-in kernels use them here, and
# users' kernels read them from build.toml.
set(traced_compile_options
    -fsanitize=thread --param=tsan-instrument-func-entry-exit=0 -Wno-tsan -fno-plt
    -fno-inline-atomics -U_FORTIFY_SOURCE -fno-optimize-sibling-calls)
# GCC would otherwise expand short calls of these functions inline, without instrumentation.
foreach(name memset memcpy memmove memcmp strcpy strncpy strcat strcmp strncmp)
  list(APPEND traced_compile_options -fno-builtin-${name})
endforeach()
set(traced_link_options -Wl,-Bsymbolic)
file(GLOB hook_files tracer/*_hooks.cpp)
foreach(hook_file ${hook_files})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${hook_file})
  file(READ ${hook_file} hooks)
  string(REGEX MATCHALL "__wrap_[A-Za-z0-9_]+" wrapped "${hooks}")
  list(TRANSFORM wrapped REPLACE "^__wrap_" "-Wl,--wrap=")
  list(APPEND traced_link_options ${wrapped})
endforeach()

get_target_property(layer_sources layerprof SOURCES)
list(FILTER layer_sources EXCLUDE REGEX "/layers/inference/")  # only the Python module calls it
get_target_property(layer_options layerprof COMPILE_OPTIONS)
add_library(layerprof_traced SHARED ${layer_sources})
target_compile_options(layerprof_traced PRIVATE ${layer_options} ${traced_compile_options})
target_precompile_headers(layerprof_traced PRIVATE ${layer_headers})
target_link_options(layerprof_traced PRIVATE ${traced_link_options})
target_link_libraries(layerprof_traced PUBLIC OpenMP::OpenMP_CXX PkgConfig::HWY)

file(GLOB workload_sources CONFIGURE_DEPENDS workloads/*.cpp)
add_library(worker_core OBJECT
    ${workload_sources} check/numbers.cpp worker/fixture.cpp worker/layer_workloads.cpp worker/protocol.cpp)
target_link_libraries(worker_core PUBLIC OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# A worker is this executable, or a Python process with the module _worker.
add_library(operations OBJECT
    check/agreement.cpp check/checker.cpp peaks/latency.cpp peaks/peaks.cpp
    worker/calibration.cpp worker/catalog.cpp worker/check.cpp worker/cache_flush.cpp worker/machine.cpp
    worker/command.cpp worker/measure.cpp worker/program.cpp worker/timing.cpp
    counters/cpu_usage.cpp counters/perf_event.cpp counters/source.cpp counters/team_counters.cpp)
target_link_libraries(operations PRIVATE worker_core layerprof)
add_executable(layerprof-worker worker/main.cpp)
target_link_libraries(layerprof-worker PRIVATE operations worker_core layerprof)

add_executable(layerprof-supervisor worker/supervisor.cpp)
install(TARGETS layerprof-supervisor DESTINATION ${native})

pkg_check_modules(LIBDW IMPORTED_TARGET libdw libelf)
if(NOT LIBDW_FOUND)
  message(FATAL_ERROR "libdw is missing: install libdw-dev (Debian, Ubuntu) or elfutils (conda-forge).")
endif()
file(GLOB sampler_sources CONFIGURE_DEPENDS sampler/*.cpp)
add_executable(layerprof-sampler ${sampler_sources})
target_link_libraries(layerprof-sampler PRIVATE PkgConfig::LIBDW nlohmann_json::nlohmann_json)
# It runs in the environment of the user's program, which may select an older libstdc++.
target_link_options(layerprof-sampler PRIVATE -static-libstdc++)
target_compile_options(layerprof-sampler PRIVATE -O1)
set_target_properties(layerprof-sampler PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
install(TARGETS layerprof-sampler DESTINATION ${native})

set(openmp_sources openmp/entry.cpp openmp/entry_points.cpp openmp/runtime.cpp)
file(GLOB tracer_sources CONFIGURE_DEPENDS tracer/*.cpp memory/*.cpp)
add_executable(layerprof-tracer ${tracer_sources} ${openmp_sources})
target_link_libraries(layerprof-tracer PRIVATE worker_core layerprof_traced)
# A hook runs for every access, and is fastest when it is aligned to a cache line.
target_compile_options(layerprof-tracer PRIVATE -falign-functions=64)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(layerprof-tracer PRIVATE -mpopcnt)
endif()

# Libraries that a worker loads register themselves with it.
set_target_properties(layerprof-worker layerprof-tracer PROPERTIES ENABLE_EXPORTS ON)

# The observer links no OpenMP runtime, and uses those that the process has loaded. The initializer
# in program_hooks.cpp must run after the probes have registered, so that file is listed last.
file(GLOB observer_sources CONFIGURE_DEPENDS observer/*.cpp)
list(FILTER observer_sources EXCLUDE REGEX "/program_hooks.cpp$")
add_library(observer MODULE ${openmp_sources} openmp/llvm_entry_points.cpp counters/perf_event.cpp
                            counters/source.cpp ${observer_sources} observer/program_hooks.cpp)
target_link_libraries(observer PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_options(observer PRIVATE -ftls-model=initial-exec)

# Link libstdc++ statically, because the observed program may need a different version.
target_link_options(observer PRIVATE -static-libstdc++ -Wl,--exclude-libs,ALL)
set_target_properties(observer PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# The JSON library's templates dominate each file's compile time, so these targets use unity builds.
# UNITY_BUILD_UNIQUE_ID gives each file's `added` constant a unique name.
set_target_properties(worker_core operations layerprof-tracer observer PROPERTIES
                      UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 UNITY_BUILD_UNIQUE_ID added)
# Highway includes peaks.cpp once per instruction set. The entry point files have declarations
# that conflict with <omp.h>.
set_source_files_properties(peaks/peaks.cpp openmp/entry_points.cpp openmp/llvm_entry_points.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

install(TARGETS layerprof layerprof_traced layerprof-worker layerprof-tracer observer DESTINATION ${native})

add_library(in_process MODULE counters/in_process.cpp counters/perf_event.cpp counters/source.cpp)
set_target_properties(in_process PROPERTIES CXX_VISIBILITY_PRESET hidden)
install(TARGETS in_process DESTINATION ${native})

option(LAYERPROF_PAPI "Use PAPI where it is installed" ON)
find_path(PAPI_INCLUDE_DIR papi.h)
find_library(PAPI_LIBRARY papi)
if(LAYERPROF_PAPI AND PAPI_INCLUDE_DIR AND PAPI_LIBRARY)
  add_library(papi_source MODULE counters/papi.cpp)
  target_include_directories(papi_source SYSTEM PRIVATE ${PAPI_INCLUDE_DIR})
  target_link_libraries(papi_source PRIVATE ${PAPI_LIBRARY})
  install(TARGETS papi_source DESTINATION ${native})
else()
  message(STATUS "Building without PAPI")
endif()

find_path(VALGRIND_INCLUDE_DIR valgrind/callgrind.h)
if(VALGRIND_INCLUDE_DIR)
  target_include_directories(operations SYSTEM PRIVATE ${VALGRIND_INCLUDE_DIR})
else()
  message(STATUS "Building without Valgrind's headers")
endif()

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
if(binding_sources)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  target_link_libraries(_core PRIVATE layerprof)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/_native")
  install(TARGETS _core DESTINATION layerprof)
endif()

file(GLOB python_sources CONFIGURE_DEPENDS python/*.cpp)
if(python_sources)
  pybind11_add_module(_worker NO_EXTRAS ${python_sources})
  target_link_libraries(_worker PRIVATE operations worker_core layerprof)
  target_compile_options(_worker PRIVATE -O1)
  set_target_properties(_worker PROPERTIES INSTALL_RPATH "$ORIGIN/_native")
  install(TARGETS _worker DESTINATION layerprof)
endif()

# Users' kernels compile against these headers, and reports show the variants' source.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/layers DESTINATION ${native}/include
        PATTERN CMakeLists.txt EXCLUDE)
install(DIRECTORY workloads DESTINATION ${native}/include/harness FILES_MATCHING PATTERN *.hpp)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs DESTINATION ${native})

list(JOIN layer_options " " kernel_flags)
list(JOIN traced_compile_options " " traced_compile_flags)
list(JOIN traced_link_options " " traced_link_flags)
configure_file(build.toml.in build.toml)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/build.toml DESTINATION ${native})
