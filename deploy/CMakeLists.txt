# Every install rule names one of these components, and each is a Debian package:
# server, cuda, cli, library and dev.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC COMPONENT server)

add_subdirectory(manual)
add_subdirectory(debian)
