find_package(OpenMP REQUIRED COMPONENTS C)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

# The static library also offers the internal headers, for the command and the tests.
add_library(deepprior_core STATIC ${sources})
target_include_directories(deepprior_core PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_compile_definitions(deepprior_core PRIVATE DP_VERSION="${PROJECT_VERSION}")
target_link_libraries(deepprior_core PUBLIC OpenMP::OpenMP_C m)
