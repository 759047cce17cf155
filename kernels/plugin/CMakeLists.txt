add_library(td_plugin STATIC load.c rows.c texts.c)
target_link_libraries(td_plugin PUBLIC td_ops ${CMAKE_DL_LIBS})

install(FILES ../include/tensord_plugin.h TYPE INCLUDE COMPONENT dev)
