add_library(deepprior_io STATIC
  atomic.c encode.c exif.c folder.c formats.c geometry.c input.c npy.c npy_header.c output.c
  resized.c samples.c series.c support.c)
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

find_package(TIFF 4.5)
add_format(TIFF "${TIFF_FOUND}"
  SOURCES tiff/description.c tiff/pages.c tiff/tiff.c tiff/write.c LIBRARIES TIFF::TIFF)

# Debian's CMake package for libnifti2 names files that it does not install.
find_package(ZLIB)
find_library(NIFTI_LIBRARY nifti2)
find_path(NIFTI_INCLUDE nifti2_io.h PATH_SUFFIXES nifti)
set(nifti_found OFF)
if(ZLIB_FOUND AND NIFTI_LIBRARY AND NIFTI_INCLUDE)
  set(nifti_found ON)
endif()
add_format(NIFTI ${nifti_found}
  SOURCES nifti.c LIBRARIES ${NIFTI_LIBRARY} ZLIB::ZLIB INCLUDES ${NIFTI_INCLUDE})

# DCMTK's CMake package would link all of its twenty libraries, and the command would load them.
find_package(PkgConfig)
pkg_check_modules(OPENJPEG IMPORTED_TARGET libopenjp2>=2.4)
find_path(DCMTK_INCLUDE dcmtk/dcmdata/dctk.h)
set(dcmtk_libraries)
foreach(library dcmjpeg dcmjpls dcmdata oflog ofstd)
  find_library(DCMTK_${library} ${library})
  list(APPEND dcmtk_libraries ${DCMTK_${library}})
endforeach()
set(dicom_found OFF)
if(OPENJPEG_FOUND AND DCMTK_INCLUDE AND DCMTK_dcmjpls)
  set(dicom_found ON)
  set_target_properties(deepprior_io PROPERTIES CXX_STANDARD 17)
endif()
add_format(DICOM ${dicom_found}
  SOURCES dicom/dcmtk.cpp dicom/dicom.c dicom/image.c dicom/jpeg2000.c
    dicom/jpeg_header.c dicom/series.c dicom/write.c
  LIBRARIES ${dcmtk_libraries} PkgConfig::OPENJPEG
  INCLUDES ${DCMTK_INCLUDE})

option(DP_FUZZ "Link the fuzz targets with libFuzzer" OFF)
if(DP_BUILD_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/fuzz fuzz)
endif()
