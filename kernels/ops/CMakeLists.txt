add_library(td_ops STATIC attrs.c contract.c promote.c registry.c resolve.c shape_rules.c type_rules.c)
target_link_libraries(td_ops PUBLIC td_base)
