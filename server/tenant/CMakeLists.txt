add_library(td_tenant STATIC directory.c policy.c quota.c tenant.c)
    target_link_libraries(td_tenant PUBLIC td_base)
