add_subdirectory(client)
add_subdirectory(kernels)
add_subdirectory(wire)
add_subdirectory(server)
