add_library(td_program STATIC
  fuse.c group.c identity.c layout.c lower.c plan.c print.c simplify.c slots.c validate.c)
target_link_libraries(td_program PUBLIC td_ops)
