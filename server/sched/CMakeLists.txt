add_library(td_sched STATIC sched.c)
target_link_libraries(td_sched PUBLIC td_base)
