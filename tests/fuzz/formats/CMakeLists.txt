td_add_fuzzer(fuzz_formats COVER td_formats LINK td_base PkgConfig::JANSSON PkgConfig::LIBZIP
              SEED_TOOL ${CMAKE_COMMAND} MAX_LENGTH 1024)
