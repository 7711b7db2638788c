include(${PROJECT_SOURCE_DIR}/src/backend/cpu/kernels.cmake)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(step step.c)
target_link_libraries(step deepprior_core)
target_link_options(step PRIVATE -Wl,--wrap=dp_parallel_for)

foreach(name ${DP_KERNEL_SETS})
  add_executable(peak_${name} peak.c)
  target_compile_options(peak_${name} PRIVATE ${DP_FLAGS_${name}})
  target_link_libraries(peak_${name} deepprior_core)
endforeach()
