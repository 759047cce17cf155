add_library(td_ref STATIC element.c expect.c ranges.c ref.c)
target_link_libraries(td_ref PUBLIC td_backend)
