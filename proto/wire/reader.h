/* Reads varints from a message that lies in scattered spans. */
#ifndef TD_WIRE_READER_H
#define TD_WIRE_READER_H

#include "kernels/base/spans.h"

/* Returns false if the varint is cut off or does not fit in 64 bits. */
TD_MUST_USE bool td_reader_varint(td_reader *reader, uint64_t *out_value);

#endif
