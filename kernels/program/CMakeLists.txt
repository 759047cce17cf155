add_library(td_program STATIC group.c lower.c plan.c print.c validate.c)
target_link_libraries(td_program PUBLIC td_ops)
