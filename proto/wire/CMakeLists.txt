add_library(td_wire STATIC abseil.c address.c decode.c encode.c reader.c units.c)
target_link_libraries(td_wire PUBLIC td_base PkgConfig::PROTOBUF_C PRIVATE ${CMAKE_DL_LIBS})

# Apart, so that the clients need no zlib.
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
add_library(td_inflate STATIC inflate.c)
target_link_libraries(td_inflate PUBLIC td_base PRIVATE PkgConfig::ZLIB)
