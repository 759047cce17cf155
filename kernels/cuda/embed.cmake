# client/cli/fuzz runs the script by this path.
include(${CMAKE_CURRENT_LIST_DIR}/../base/embed.cmake)
