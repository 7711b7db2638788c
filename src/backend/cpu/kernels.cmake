# Only these files get instruction-set flags; dispatch.c chooses among them at run time.
function(kernel_set name)
  set(flags -O3 -ffp-contract=fast -fno-tree-slp-vectorize ${ARGN})
  set_source_files_properties(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels/${name}.c
                              PROPERTIES COMPILE_OPTIONS "${flags}")
endfunction()

kernel_set(generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -mfma -mavx512f -mavx512vl -mavx512bw -mavx512dq -mprefer-vector-width=512)
  kernel_set(avx2 -mavx2 -mfma)
  kernel_set(avx512 ${avx512})
  kernel_set(avx512bf16 ${avx512} -mavx512bf16)
endif()
