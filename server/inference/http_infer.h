#ifndef TD_INFERENCE_HTTP_INFER_H
#define TD_INFERENCE_HTTP_INFER_H

#include "server/inference/service.h"

/* The name and the alias of a route under a model. Its captures are the model and the version. */
#define TD_MODEL_ROUTE(verb, tail) \
  verb " /v2/models/{model}" tail, "/v2/models/{model}/versions/{version}" tail

void td_serve_http_infer(td_http_server *server, td_inference_service *service);

#endif
