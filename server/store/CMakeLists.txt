add_library(td_store STATIC entries.c regions.c sessions.c tree.c)
target_link_libraries(td_store PUBLIC td_tenant)
