td_add_fuzzer(fuzz_case COVER td_fuzz_case LINK td_fuzz_draw SEED_TOOL $<TARGET_FILE:case_tool>
              MAX_LENGTH 2048 SECONDS 3)
