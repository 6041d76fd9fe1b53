file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

# Shared, so that the worker, the Python module and users' kernels see one list of variants.
add_library(layerprof SHARED ${sources})
target_link_libraries(layerprof PUBLIC OpenMP::OpenMP_CXX PkgConfig::HWY)
# Line tables let a finding name its source line. binutils 2.40 misreads those of DWARF 5.
target_compile_options(layerprof PRIVATE -gdwarf-4 -g1 -fno-semantic-interposition)
# The same loop then lies in its cache lines in the same way in every library, so that a copy of a
# variant is as fast as the variant.
target_compile_options(layerprof PRIVATE -falign-functions=64)
target_precompile_headers(layerprof PRIVATE ${layer_headers})

# Vector code inlines thousands of one-line functions. Instrumenting their temporaries and pointers
# makes it four times slower to compile. AddressSanitizer still checks every access to a buffer.
if(LAYERPROF_SANITIZE)
  foreach(source ${sources})
    file(STRINGS ${source} is_vector_code REGEX "hwy/foreach_target.h")
    if(is_vector_code)
      set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS
                   -fno-sanitize-address-use-after-scope -fno-sanitize=null,alignment,pointer-overflow)
    endif()
  endforeach()
endif()
