/* Translates a CallRequest into a program of one node. */
#ifndef TD_API_REQUEST_H
#define TD_API_REQUEST_H

#include "kernels/program/program.h"
#include "proto/wire/decode.h"
#include "tensord/v1/compute.pb-c.h"

extern const td_wire_rules td_call_rules;

/* The program lives in arena and points into the request. Its input i is the request's. */
TD_MUST_USE td_status td_request_to_program(const Tensord__V1__CallRequest *request,
                                            td_arena *arena, td_program *out_program,
                                            td_error *err);

#endif
