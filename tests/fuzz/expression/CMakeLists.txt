td_add_fuzzer(fuzz_expression COVER td_expr LINK td_ops m SEED_TOOL none MAX_LENGTH 512 SECONDS 4)
