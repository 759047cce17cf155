add_library(td_bench_report STATIC axis.c charts.c csv.c draft.c json.c page.c plot.c report.c
                                   sheet.c summary.c table.c)
target_link_libraries(td_bench_report PRIVATE td_cli)
td_embed(td_bench_report td_page_style page.css)
