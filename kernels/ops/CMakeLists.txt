add_library(td_ops STATIC attrs.c contract.c creation_rules.c
  index_rules.c network_rules.c promote.c registry.c
  resolve.c shape_rules.c type_rules.c view_rules.c)
target_sources(td_ops PRIVATE filter_rules.c plugin.c)
target_link_libraries(td_ops PUBLIC td_base m)

add_executable(op_reference reference.c)
target_link_libraries(op_reference PRIVATE td_ops)
set_target_properties(op_reference PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/testbin)
add_custom_target(op_docs COMMAND op_reference > ${PROJECT_SOURCE_DIR}/docs/ops.md)
