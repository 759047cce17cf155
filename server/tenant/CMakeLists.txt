add_library(td_tenant STATIC directory.c policy.c quota.c tenant.c tokens.c)
target_link_libraries(td_tenant PUBLIC td_observe td_sched td_base PRIVATE PkgConfig::OPENSSL)
