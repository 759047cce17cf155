pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET GLOBAL libzip)

add_library(td_formats STATIC layout.c npy.c npy_header.c npz.c output.c path.c safetensors.c
                              sniff.c source.c tensor_file.c)
target_link_libraries(td_formats PUBLIC td_base PRIVATE PkgConfig::JANSSON PkgConfig::LIBZIP
                                                  Threads::Threads)
