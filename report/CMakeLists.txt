find_package(PkgConfig REQUIRED)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(deepprior_report STATIC ${sources})
target_link_libraries(deepprior_report PUBLIC deepprior_io PkgConfig::CJSON)

# These embed the pages' markup, style and scripts.
file(GLOB assets CONFIGURE_DEPENDS assets/*)
set_source_files_properties(html.c page.c study.c PROPERTIES
  COMPILE_DEFINITIONS DP_ASSETS="${CMAKE_CURRENT_SOURCE_DIR}/assets"
  OBJECT_DEPENDS "${assets}")
