/* What the protocol tells of the server and its models. HTTP prints the same messages as JSON. Any
 * thread may call. */
#ifndef TD_INFERENCE_DESCRIBE_H
#define TD_INFERENCE_DESCRIBE_H

#include "inference/v2/inference.pb-c.h"
#include "server/inference/service.h"

/* version is a client's text, and empty for the latest. */
TD_MUST_USE td_status td_find_model(const td_inference_service *service, const char *name,
                                    const char *version, td_model **out_model, td_error *err);

bool td_server_is_ready(const td_inference_service *service);

/* Says why a model is not ready. */
TD_MUST_USE td_status td_check_model_ready(const td_inference_service *service, const char *name,
                                           const char *version, td_error *err);

typedef struct {
  const td_inference_service *service;
  const char *model, *version; /* Empty if they were not given. */
  bool only_ready;
  const td_tenant *tenant; /* Who asks. */
  td_arena *arena;         /* For all of the answer. */
} td_question;

typedef td_status td_describer(const td_question *question, ProtobufCMessage **out_answer,
                               td_error *err);

/* Each gives the response of the method of that name. */
td_describer td_describe_server_metadata, td_describe_model_metadata, td_describe_model_config,
    td_describe_model_statistics, td_describe_repository_index;

/* Refuses a load or an unload that is not this tenant's to make. */
TD_MUST_USE td_status td_check_may_change(const td_tenant *tenant, td_error *err);

/* Refuses a parameter of a load that would replace some of the model's folder. */
TD_MUST_USE td_status td_check_load_parameter(const char *key, td_error *err);

#endif
