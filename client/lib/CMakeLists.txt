pkg_check_modules(LIBCRYPTO REQUIRED IMPORTED_TARGET libcrypto)

# The daemon's target has the plain name.
add_library(libtensord SHARED
  call.c channel.c client.c credentials.c duplex.c effect.c error.c exchange.c failure.c get.c
  inference.c info.c invocation.c list.c message.c options.c pipe.c pool.c put.c region.c reply.c
  request.c retry.c session.c sharing.c stream.c thread.c watchdog.c)
target_link_libraries(libtensord PRIVATE td_wire td_proto td_inference_proto td_grpc
                                         PkgConfig::JANSSON PkgConfig::LIBCRYPTO)
target_include_directories(libtensord INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(libtensord PROPERTIES
  OUTPUT_NAME tensord EXPORT_NAME tensord VERSION ${PROJECT_VERSION} SOVERSION 0
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# gRPC's threads run until the process ends, so dlclose() must not unload it.
target_link_options(libtensord PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete
  LINKER:--as-needed)

install(TARGETS libtensord EXPORT tensord LIBRARY COMPONENT library NAMELINK_COMPONENT dev)
install(FILES ../include/tensord.h TYPE INCLUDE COMPONENT dev)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tensord)
install(EXPORT tensord NAMESPACE tensord:: FILE tensord-config.cmake DESTINATION ${package_dir}
        COMPONENT dev)
write_basic_package_version_file(tensord-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensord-config-version.cmake DESTINATION ${package_dir}
        COMPONENT dev)

# The paths are relative to the file, so that `cmake --install --prefix` and moving both work.
file(RELATIVE_PATH TD_PKGCONFIG_TO_PREFIX ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH TD_RELATIVE_LIBDIR ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH TD_RELATIVE_INCLUDEDIR ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(REGEX REPLACE "/$" "" TD_PKGCONFIG_TO_PREFIX ${TD_PKGCONFIG_TO_PREFIX})
configure_file(tensord.pc.in tensord.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensord.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT dev)
