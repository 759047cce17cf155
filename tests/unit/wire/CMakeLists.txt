td_add_test(wire_codec_test td_wire td_proto)
td_add_test(wire_text_test td_wire)
td_add_test(json_decimal_test td_json)
