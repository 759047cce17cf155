#include "kernels/base/dtype.h"

#include <string.h>
#include <strings.h>

#include "kernels/base/numeric.h"
#include "kernels/base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor data is used as it arrives");

const td_dtype_info td_dtypes[TD_DTYPE_COUNT] = {
#define TD_DTYPE(ID, name, long_name, protocol_name, kind, type, digits) \
  {#name, long_name, protocol_name, #type, TD_KIND_##kind, sizeof(type), digits},
#include "kernels/base/dtypes.def"
#undef TD_DTYPE
};

static const char all_names[] =
#define TD_DTYPE(ID, name, ...) " " #name
#include "kernels/base/dtypes.def"
#undef TD_DTYPE
    ;

td_status td_dtype_parse(const char *name, td_dtype *out_dtype, td_error *err) {
  /* Programs send the short names, so those get a quick pass of their own. */
  for (int i = TD_DTYPE_COUNT - 1; i >= 0; i--) {
    *out_dtype = (td_dtype)i;
    const char *known = td_dtypes[i].name;
    if (name[0] == known[0] && name[1] == known[1] && !strcmp(name, known)) return TD_OK;
  }
  for (int i = 0; i < TD_DTYPE_COUNT; i++) {
    const td_dtype_info *info = &td_dtypes[i];
    *out_dtype = (td_dtype)i;
    if (!strcasecmp(name, info->name) || !strcasecmp(name, info->long_name) ||
        !strcasecmp(name, info->protocol_name))
      return TD_OK;
  }
  return td_fail(err, TD_INVALID_ARGUMENT, "unknown dtype %s; the dtypes are%s",
                 td_quote(name).text, all_names);
}
