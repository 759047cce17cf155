td_add_fuzzer(fuzz_onnx COVER td_onnx td_lower td_network LINK td_cpu td_ref td_program m
              SEED_TOOL python3 MAX_LENGTH 2048 SECONDS 5)
target_sources(fuzz_onnx PRIVATE ${PROJECT_SOURCE_DIR}/tests/harness/network.c)
