#include "client/cli/bench/report/sheet.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>

/* A longer name gets a line of its own, so that it does not push every figure off the screen. */
enum { MAX_NAME_WIDTH = 28 };

static size_t column_count(const td_sheet *sheet) {
  size_t count = 0;
  while (count < TD_MAX_SHEET_COLUMNS && sheet->headings.cells[count]) count++;
  return count;
}

static bool is_prose(const td_sheet *sheet, size_t column) {
  return sheet->ends_in_prose && column + 1 == column_count(sheet);
}

/* In a terminal's cells, if the thread's locale is UTF-8. */
static int width_of(const char *text) {
  int width = 0;
  mbstate_t state = {0};
  for (size_t left = strlen(text); left;) {
    wchar_t point;
    size_t length = mbrtowc(&point, text, left, &state);
    if (length > left) return width + (int)left;
    width += wcwidth(point) < 0 ? 1 : wcwidth(point);
    text += length;
    left -= length;
  }
  return width;
}

static void print_row(FILE *out, const td_sheet *sheet, const td_row *row, const int *widths) {
  fputs(row->cells[0], out);
  int owed = widths[0] - width_of(row->cells[0]);
  if (owed < 0) {
    fputc('\n', out);
    owed = widths[0];
  }
  for (size_t i = 1; i < column_count(sheet); i++) {
    owed += 2 + (is_prose(sheet, i) ? 0 : widths[i] - width_of(row->cells[i]));
    if (!*row->cells[i]) continue;
    fprintf(out, "%*s%s", owed, "", row->cells[i]);
    owed = 0;
  }
  fputc('\n', out);
}

void td_sheet_print(td_draft *draft, td_sheet sheet) {
  if (!sheet.row_count) return;
  locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  locale_t before = uselocale(utf8);
  int widths[TD_MAX_SHEET_COLUMNS] = {0};
  for (size_t i = 0; i < column_count(&sheet); i++) {
    widths[i] = width_of(sheet.headings.cells[i]);
    for (size_t row = 0; row < sheet.row_count; row++) {
      int width = width_of(sheet.rows[row].cells[i]);
      if (i || width <= MAX_NAME_WIDTH) widths[i] = TD_MAX(widths[i], width);
    }
  }
  fputc('\n', draft->out);
  print_row(draft->out, &sheet, &sheet.headings, widths);
  for (size_t row = 0; row < sheet.row_count; row++)
    print_row(draft->out, &sheet, &sheet.rows[row], widths);
  uselocale(before);
  if (utf8) freelocale(utf8);
}

static void put_row(td_draft *draft, const td_sheet *sheet, const td_row *row) {
  static const char *const tones[] = {
      [TD_ROW_PLAIN] = "", [TD_ROW_CHOSEN] = " class=\"chosen\"", [TD_ROW_BAD] = " class=\"bad\""};
  fprintf(draft->out, "<tr%s>", tones[row->tone]);
  for (size_t i = 0; i < column_count(sheet); i++) {
    const char *tag = row == &sheet->headings ? "th" : i ? "td" : "th scope=\"row\"";
    td_put_element(draft, tag, row->cells[i]);
  }
  fputs("</tr>\n", draft->out);
}

void td_sheet_html(td_draft *draft, td_sheet sheet) {
  if (!sheet.row_count) return;
  fputs("<section class=\"card wide\">", draft->out);
  td_put_element(draft, "h3", sheet.title);
  fprintf(draft->out, "<div class=\"scroll\" tabindex=\"0\"><table%s><thead>",
          sheet.ends_in_prose ? " class=\"prose\"" : "");
  put_row(draft, &sheet, &sheet.headings);
  fputs("</thead><tbody>\n", draft->out);
  for (size_t row = 0; row < sheet.row_count; row++) put_row(draft, &sheet, &sheet.rows[row]);
  fputs("</tbody></table></div></section>\n", draft->out);
}
