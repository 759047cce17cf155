# A project of its own. Copy this folder to start a plugin; docs/plugins.md has the rest.
cmake_minimum_required(VERSION 3.18)
project(tensord_example_plugin LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_path(TENSORD_PLUGIN_INCLUDE_DIR tensord_plugin.h REQUIRED)

add_library(example MODULE example.c)
set_target_properties(example PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden)
target_include_directories(example PRIVATE ${TENSORD_PLUGIN_INCLUDE_DIR})
# The first keeps the bits the same in a loop's vectors, in its tail and on a GPU. The second lets
# a loop with a comparison vectorise.
target_compile_options(example PRIVATE -ffp-contract=off -fno-trapping-math)
target_link_libraries(example PRIVATE m)
