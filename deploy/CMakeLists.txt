# Every install rule names one of these components, and each is a Debian package:
# server, cuda, cli, library and dev.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC COMPONENT server)
install(DIRECTORY haproxy DESTINATION ${CMAKE_INSTALL_DATADIR}/tensord COMPONENT server)
install(DIRECTORY plugin DESTINATION ${CMAKE_INSTALL_DATADIR}/tensord COMPONENT dev)

add_subdirectory(manual)
add_subdirectory(debian)
