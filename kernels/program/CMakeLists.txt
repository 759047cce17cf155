add_library(td_program STATIC
  array.c creation.c filter_steps.c fuse.c group.c identity.c index_steps.c layout.c lower.c
  network_steps.c plan.c print.c simplify.c slots.c spread_steps.c staging.c validate.c)
target_link_libraries(td_program PUBLIC td_ops)
