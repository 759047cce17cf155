# Only the headers: library.c loads the libraries.
pkg_check_modules(MICROHTTPD REQUIRED libmicrohttpd>=0.9.75 gnutls)
add_library(td_http STATIC admit.c body.c browser.c connection.c library.c listen.c reply.c
                           request.c server.c tls.c)
target_include_directories(td_http SYSTEM PRIVATE ${MICROHTTPD_INCLUDE_DIRS})
target_link_libraries(td_http PUBLIC td_json td_observe td_tenant td_wire
                              PRIVATE td_inflate ${CMAKE_DL_LIBS})
