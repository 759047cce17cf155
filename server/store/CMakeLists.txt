add_library(td_store STATIC changes.c entries.c regions.c sessions.c shares.c tree.c)
target_link_libraries(td_store PUBLIC td_tenant)
