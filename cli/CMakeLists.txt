file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(deepprior_command ${sources})
set_target_properties(deepprior_command PROPERTIES OUTPUT_NAME deepprior)
target_link_libraries(deepprior_command PRIVATE deepprior_report)
