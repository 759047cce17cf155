td_add_test(options_test td_daemon)
td_add_test(quota_test td_tenant)
td_add_test(sched_test td_sched)
td_add_test(store_test td_store td_backend)
