set(embed ${PROJECT_SOURCE_DIR}/kernels/cuda/embed.cmake)
add_custom_command(
  OUTPUT page_style.c
  COMMAND ${CMAKE_COMMAND} -DINPUTS=${CMAKE_CURRENT_SOURCE_DIR}/page.css -DOUTPUT=page_style.c
          -DNAME=td_page_style -P ${embed}
  DEPENDS page.css ${embed})

add_library(td_bench_report STATIC axis.c charts.c csv.c draft.c json.c page.c plot.c report.c
                                   sheet.c summary.c table.c page_style.c)
target_link_libraries(td_bench_report PRIVATE td_cli)
