if(SKBUILD)
  install(TARGETS deepprior LIBRARY DESTINATION deepprior)
  return()
endif()

# Links in the build folder make the package work from there: PYTHONPATH=build/python.
set(package ${CMAKE_CURRENT_BINARY_DIR}/deepprior)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS deepprior/*.py)
foreach(source ${modules} ${PROJECT_BINARY_DIR}/libdeepprior.so)
  get_filename_component(name ${source} NAME)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
