find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
list(FILTER tests EXCLUDE REGEX "/tests/cpp/translator/")
# The cache model, the agreement rule and the tracer's scheduler have no other dependencies, so they
# are tested without the rest of the harness.
file(GLOB cache_model CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/harness/memory/*.cpp)
add_executable(cpp_tests ${tests} ${cache_model} ${PROJECT_SOURCE_DIR}/harness/check/agreement.cpp
               ${PROJECT_SOURCE_DIR}/harness/check/numbers.cpp
               ${PROJECT_SOURCE_DIR}/harness/tracer/thread_scheduler.cpp)
target_precompile_headers(cpp_tests PRIVATE ${common_headers} <gtest/gtest.h>)
target_link_libraries(cpp_tests PRIVATE layerprof GTest::gtest_main)
# Some tests run more threads than there are cores, where spin-waiting wastes time.
gtest_discover_tests(cpp_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                     PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

# A sanitizer's code would be counted too, and it intercepts the signals and calls under test.
if(TARGET translator)
  file(GLOB translator_tests CONFIGURE_DEPENDS translator/*_test.cpp)
  add_executable(translator_tests ${translator_tests})
  target_compile_options(translator_tests PRIVATE -O1 -fno-sanitize=all)
  target_link_options(translator_tests PRIVATE -fno-sanitize=all)
  target_link_libraries(translator_tests PRIVATE translator ${ZYDIS_LIBRARY} GTest::gtest_main)
  set_target_properties(translator_tests PROPERTIES UNITY_BUILD ON)
  gtest_discover_tests(translator_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 120)
endif()
