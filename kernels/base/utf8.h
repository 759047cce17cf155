#ifndef TD_BASE_UTF8_H
#define TD_BASE_UTF8_H

#include "kernels/base/macros.h"

/* The length of the character at text, or 0 if that is not UTF-8, as overlong forms, surrogates and
 * what lies past U+10FFFF are not. It reads no further than the first ASCII byte, such as a NUL. */
static inline size_t td_utf8_decode(const char *text, uint32_t *out_code) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const unsigned char *bytes = (const unsigned char *)text;
  *out_code = bytes[0];
  if (bytes[0] < 0x80) return 1;
  if (bytes[0] < 0xc0 || bytes[0] > 0xf4) return 0;
  size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
  uint32_t code = bytes[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (bytes[i] & 0x3f);
  }
  *out_code = code;
  return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0 : length;
}

enum { TD_UTF8_MAX_BYTES = 4 };

/* Returns how many bytes it wrote. */
static inline size_t td_utf8_encode(uint32_t code, char *out) {
  size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (size_t i = length; --i; code >>= 6) out[i] = (char)(0x80 | (code & 0x3f));
  out[0] = (char)(length == 1 ? code : 0xff00U >> length | code);
  return length;
}

#endif
