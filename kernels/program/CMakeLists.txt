add_library(td_program STATIC
  array.c creation.c spread_steps.c
  fuse.c group.c identity.c index_steps.c layout.c lower.c network_steps.c plan.c print.c
  simplify.c slots.c staging.c validate.c)
target_sources(td_program PRIVATE filter_steps.c)
target_link_libraries(td_program PUBLIC td_ops)
