/* The .proto files that the daemon serves, found by name or by symbol. Any thread may read it. */
#ifndef TD_API_CATALOG_H
#define TD_API_CATALOG_H

#include <protobuf-c/protobuf-c.h>

#include "kernels/base/status.h"

typedef struct td_catalog td_catalog;

TD_MUST_USE td_status td_catalog_create(td_catalog **out_catalog, td_error *err);

/* Takes NULL too. */
void td_catalog_destroy(td_catalog *catalog);

/* Each gives an encoded FileDescriptorProto, or NULL. A symbol is a full name, such as
 * "tensord.v1.Compute.Call". */
ProtobufCBinaryData *td_catalog_file(const td_catalog *catalog, const char *name);
ProtobufCBinaryData *td_catalog_file_with(const td_catalog *catalog, const char *symbol);

/* The full name of a service, or NULL past the last one. */
const char *td_catalog_service(const td_catalog *catalog, size_t index);

#endif
