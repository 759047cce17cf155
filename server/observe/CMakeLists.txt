add_library(td_observe STATIC counter.c exposition.c log.c log_line.c log_sink.c meter.c process.c
  trace.c)
target_link_libraries(td_observe PUBLIC td_base)
