td_add_test(words_test td_cli)
td_add_test(histogram_test td_cli)

# This one needs servers, so tests/e2e/test_c_client.py runs it.
add_executable(api_test api_test.c)
target_link_libraries(api_test PRIVATE libtensord PkgConfig::CMOCKA Threads::Threads)
