# A project of its own, which uses the installed library.
cmake_minimum_required(VERSION 3.18)
project(example LANGUAGES C)

find_package(deepprior 0.1 REQUIRED)
add_executable(denoise denoise.c)
target_link_libraries(denoise PRIVATE deepprior::deepprior)
