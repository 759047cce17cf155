pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
add_library(td_config STATIC parse.c values.c)
target_link_libraries(td_config PUBLIC td_wire td_base PkgConfig::YAML m)
