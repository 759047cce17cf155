td_add_test(config_test td_config)
