/* A model's graph once it is linked: values go by number, functions are inlined, every op has its
 * translation, and each layer comes after those that it needs. It lives in the model's memory. */
#ifndef TD_LOWER_FLOW_H
#define TD_LOWER_FLOW_H

#include "server/lower/builder.h"
#include "server/onnx/model.h"

enum { TD_FIRST_OPSET = 11, TD_LAST_OPSET = 29 };

/* A value of any of the model's graphs. 0 is one that was left out. */
typedef uint32_t td_edge_id;
typedef TD_LIST(td_edge_id) td_edge_ids;

typedef struct td_flow_graph td_flow_graph;

/* An ONNX node, so called to tell it from a program's. */
typedef struct {
  const td_translation *row;
  const char *name; /* Its own, or else its first output's. */
  int opset;
  td_edge_ids inputs, outputs;
  td_edge_ids captures; /* What its bodies use of the graph that it is in. */
  td_onnx_attributes attributes;
  td_flow_graph **bodies;                      /* By attribute, or NULL if it has none. */
  bool folded;                                 /* Its work was done at load. */
  enum { TD_UNSEEN, TD_OPEN, TD_PLACED } mark; /* While layers are put in order. */
} td_layer;

struct td_flow_graph {
  TD_LIST(td_layer *) layers;
  td_edge_ids inputs, outputs;
  int depth;
};

typedef struct {
  td_onnx_tensor *tensor; /* If it is a constant. */
  td_layer *producer;     /* Or NULL. */
  const td_flow_graph *graph;
  size_t uses;
  bool makes_angle; /* A sine or a cosine depends on its elements. */
} td_edge;

typedef struct {
  TD_LIST(td_flow_graph *) graphs; /* The main one first, and each before those inside it. */
  TD_LIST(td_edge) edges;
  TD_LIST(const td_onnx_port *) input_ports; /* Of the main graph, less its initializers. */
} td_flow;

/* Names every op and attribute that we lack, as TD_UNIMPLEMENTED. */
TD_MUST_USE td_status td_link(td_onnx_model *model, td_flow *out_flow, td_error *err);

/* Puts a graph's layers in an order in which they can run, as near to the file's as may be. */
TD_MUST_USE td_status td_order_layers(td_onnx_model *model, const td_flow *flow,
                                      td_flow_graph *graph, td_error *err);

/* Gives NULL for one that we lack. */
const td_translation *td_find_translation(const char *op);
bool td_honours(const td_translation *row, const char *attribute);

/* Gives NULL for one that is absent. */
const td_onnx_attribute *td_find_attribute(td_onnx_attributes attributes, const char *name);

#endif
