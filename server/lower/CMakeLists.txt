add_library(td_lower STATIC builder.c emit.c evaluate.c helpers.c layer.c link.c order.c
  translations.c rewrite/attention.c rewrite/epilogues.c rewrite/formulas.c rewrite/precision.c
  rewrite/rewrite.c)
target_link_libraries(td_lower PUBLIC td_onnx td_program m)

# Each table of translations is a file.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ops/tables.def)
file(STRINGS ops/tables.def tables REGEX "^TD_TABLE")
list(TRANSFORM tables REPLACE "TD_TABLE\\((.*)\\)" "ops/\\1.c")
target_sources(td_lower PRIVATE ${tables})
