# The worker's side loads the translator at run time, so it is built in any case. The cache model's
# names conflict with others in the unity build.
if(TARGET operations)
  target_sources(operations PRIVATE ../worker/translate.cpp)
  set_source_files_properties(../worker/translate.cpp TARGET_DIRECTORY operations
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O1)
endif()

# The translator is optional. Without it, Valgrind counts instructions and the tracer misses.
option(LAYERPROF_TRANSLATOR "Build the translator where Zydis is installed" ON)
find_path(ZYDIS_INCLUDE_DIR Zydis/Encoder.h)  # new in Zydis 4
find_library(ZYDIS_LIBRARY Zydis)
if(NOT (LAYERPROF_TRANSLATOR AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64"
        AND ZYDIS_INCLUDE_DIR AND ZYDIS_LIBRARY))
  message(STATUS "Building without the translator")
  return()
endif()

find_package(nlohmann_json 3.10 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(translator SHARED ${sources} ../memory/cache.cpp ../memory/hierarchy.cpp)
target_include_directories(translator SYSTEM PUBLIC ${ZYDIS_INCLUDE_DIR})
target_link_libraries(translator PRIVATE ${ZYDIS_LIBRARY} nlohmann_json::nlohmann_json)
# Its code runs with the thread-local storage of any thread, while that thread may hold any lock. It
# therefore has no sanitizer, no stack protector, no lazy binding, and its own operator new.
# Vectorizing its short updates of counts only adds stack alignment to the hottest functions.
target_compile_options(translator PRIVATE
    -O2 -march=x86-64-v3 -mfsgsbase -fno-tree-vectorize -fno-sanitize=all -fno-stack-protector
    -Wa,-mbranches-within-32B-boundaries)
target_link_options(translator PRIVATE
    -fno-sanitize=all -static-libstdc++ -static-libgcc -Wl,-z,now
    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(translator PROPERTIES
    CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(whole_program.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
install(TARGETS translator DESTINATION layerprof/_native)
