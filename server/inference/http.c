#include "server/inference/service.h"

void td_inference_serve_http(td_http_server *server, td_inference_service *service) {
  (void)server, (void)service;
}
