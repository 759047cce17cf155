/* gRPC server reflection, v1 and v1alpha, which lets tools such as grpcurl work with no .proto. */
#ifndef TD_API_REFLECTION_H
#define TD_API_REFLECTION_H

#include "server/api/catalog.h"
#include "server/rpc/server.h"

/* The catalog must outlive the server's calls. */
void td_reflection_serve(td_rpc_server *server, td_catalog *catalog);

#endif
