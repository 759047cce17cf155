td_add_fuzzer(fuzz_model_config COVER td_model_config LINK td_base
              SEED_TOOL ${CMAKE_COMMAND} MAX_LENGTH 1024 SECONDS 3)
