td_add_fuzzer(fuzz_wire COVER td_wire td_ops td_program LINK td_api td_proto
              SEED_TOOL ${PROTOC} MAX_LENGTH 512)
target_sources(fuzz_wire PRIVATE ${PROJECT_SOURCE_DIR}/server/api/request.c
                                 ${PROJECT_SOURCE_DIR}/server/api/tensor.c)
