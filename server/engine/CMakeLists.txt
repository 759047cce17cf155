add_library(td_engine STATIC admission.c buffers.c plan_cache.c engine.c job.c open.c place.c self_check.c workers.c)
target_link_libraries(td_engine PUBLIC td_observe td_sched td_tenant td_backend td_cpu td_program)
target_sources(td_engine PRIVATE transfer.c upload.c)
