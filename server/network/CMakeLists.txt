add_library(td_network STATIC fold.c network.c specialise.c weights.c)
target_link_libraries(td_network PUBLIC td_lower td_cpu td_ref)
