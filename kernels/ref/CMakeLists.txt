add_library(td_ref STATIC complex.c compute.c element.c expect.c products.c ranges.c ref.c routines.c rows.c
  slack.c)
target_link_libraries(td_ref PUBLIC td_backend)
target_compile_options(td_ref PRIVATE ${TD_OPTIMISE_BUSY})
