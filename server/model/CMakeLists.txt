add_library(td_model_config STATIC config.c pbtxt.c text_file.c)
target_link_libraries(td_model_config PUBLIC td_base)

add_library(td_model STATIC batch.c batcher.c folder.c inference.c metrics.c model.c ports.c
                            record.c repository.c statistics.c timer.c variants.c)
target_link_libraries(td_model PUBLIC td_engine td_network PRIVATE td_model_config)
