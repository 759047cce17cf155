add_library(td_base STATIC arena.c convert.c dtype.c scalar.c shape.c status.c text.c)
target_link_libraries(td_base PUBLIC m Threads::Threads)
