add_library(deepprior_io STATIC
  atomic.c encode.c exif.c folder.c formats.c input.c npy.c npy_header.c output.c samples.c
  series.c support.c)
target_include_directories(deepprior_io PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(deepprior_io PUBLIC deepprior_core)

# Builds a format if `found`, and tells the table either way. To leave out one that is installed,
# configure with -DDP_WITH_<NAME>=OFF.
function(add_format name found)
  cmake_parse_arguments(PARSE_ARGV 2 format "" "" "SOURCES;LIBRARIES;INCLUDES")
  option(DP_WITH_${name} "Read and write ${name}, if its libraries are found" ON)
  if(NOT (found AND DP_WITH_${name}))
    message(STATUS "Building without ${name} files")
    target_compile_definitions(deepprior_io PRIVATE DP_${name}_CODEC=NULL)
    return()
  endif()
  string(TOLOWER ${name} lower)
  target_compile_definitions(deepprior_io PRIVATE "DP_${name}_CODEC=&dp_${lower}_codec")
  target_sources(deepprior_io PRIVATE ${format_SOURCES})
  target_link_libraries(deepprior_io PRIVATE ${format_LIBRARIES})
  target_include_directories(deepprior_io SYSTEM PRIVATE ${format_INCLUDES})
endfunction()

find_package(PNG)
add_format(PNG "${PNG_FOUND}" SOURCES png.c LIBRARIES PNG::PNG)

find_package(JPEG)
add_format(JPEG "${JPEG_FOUND}" SOURCES jpeg.c LIBRARIES JPEG::JPEG)

add_format(TIFF OFF)
add_format(NIFTI OFF)
add_format(DICOM OFF)
