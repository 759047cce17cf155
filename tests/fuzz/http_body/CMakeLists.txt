td_add_fuzzer(fuzz_http_body COVER td_json td_infer_request SEED_TOOL sh MAX_LENGTH 512 SECONDS 5
              LINK td_wire td_inference_proto PkgConfig::JANSSON Threads::Threads m)
