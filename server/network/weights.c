/* Gives each weight its one resident form. One whose uses disagree stays as the file has it. */
#include <math.h>
#include <string.h>

#include "kernels/base/numeric.h"
#include "kernels/base/panels.h"
#include "server/lower/helpers.h"
#include "server/network/state.h"

typedef enum { UNUSED, PLAIN, MATRIX, TRANSPOSED_MATRIX, FILTERS, GROUPED_FILTERS } form;

/* A list of axes or extents is rarely data, and is then copied into the variant. */
enum { MAX_LISTED = TD_MAX_RANK };
enum { SPARE_ELEMENTS = 1 << 16 }; /* Of padding, which any weight may have. */

static int64_t int_attribute(const td_layer *layer, const char *name, int64_t absent) {
  const td_onnx_attribute *found = td_find_attribute(layer->attributes, name);
  return found ? found->integer : absent;
}

static form form_of_second_input(const td_layer *layer, const td_type *type) {
  const char *op = layer->row->name;
  int rank = type->shape.rank;
  if (!td_is_float(type->dtype) || td_shape_count(&type->shape) < 2) return PLAIN;
  if (rank == 2 && (!strcmp(op, "MatMul") || !strcmp(op, "Gemm"))) {
    bool transposed = int_attribute(layer, "transB", 0);
    /* An outer product is not run in the precision. */
    if (type->shape.extents[transposed] == 1) return PLAIN;
    return transposed ? TRANSPOSED_MATRIX : MATRIX;
  }
  if (rank > 2 && !strcmp(op, "Conv"))
    return int_attribute(layer, "group", 1) == 1 ? FILTERS : GROUPED_FILTERS;
  return PLAIN;
}

static void want(td_onnx_tensor *tensor, form wanted) {
  if (tensor)
    tensor->wanted_as =
        !tensor->wanted_as || tensor->wanted_as == (int)wanted ? (int)wanted : PLAIN;
}

static void gather_wants(const td_flow *flow, const td_flow_graph *graph) {
  for (size_t i = 0; i < graph->outputs.count; i++)
    want(flow->edges.items[graph->outputs.items[i]].tensor, PLAIN);
  for (size_t i = 0; i < graph->layers.count; i++) {
    const td_layer *layer = graph->layers.items[i];
    if (layer->folded) continue;
    for (size_t k = 0; k < layer->attributes.count; k++)
      want(layer->attributes.items[k].tensor, PLAIN);
    for (size_t k = 0; k < layer->inputs.count; k++) {
      td_onnx_tensor *tensor = flow->edges.items[layer->inputs.items[k]].tensor;
      if (tensor) want(tensor, k == 1 ? form_of_second_input(layer, &tensor->type) : PLAIN);
    }
  }
}

/* A table of positions or angles has to keep its digits, however large it is. */
static void find_angles(td_edge *edges, const td_flow_graph *graph) {
  for (size_t i = graph->layers.count; i-- > 0;) {
    const td_layer *layer = graph->layers.items[i];
    const char *op = layer->row->name;
    if (layer->folded || !strcmp(op, "Shape") || !strcmp(op, "Size")) continue;
    bool makes_angle = !strcmp(op, "Sin") || !strcmp(op, "Cos");
    for (size_t k = 0; k < layer->outputs.count; k++)
      makes_angle |= layer->outputs.items[k] && edges[layer->outputs.items[k]].makes_angle;
    for (size_t k = 0; makes_angle && k < layer->inputs.count; k++) {
      td_edge *edge = &edges[layer->inputs.items[k]];
      edge->makes_angle = true;
      if (edge->tensor) edge->tensor->makes_angle = true;
    }
  }
}

/* Gives the tensor a new buffer, and the caller the old one to release. */
static td_status renew(td_network *network, td_onnx_tensor *tensor, size_t bytes,
                       td_buffer **out_old, td_error *err) {
  td_onnx_tensor *made;
  TD_TRY(td_onnx_tensor_new(&network->model, &tensor->type, bytes, &made, err));
  *out_old = tensor->buffer;
  tensor->buffer = made->buffer;
  tensor->arranged = true;
  made->buffer = NULL;
  return TD_OK;
}

static void move_axis_last(td_onnx_tensor *tensor, int axis) {
  td_shape *shape = &tensor->type.shape;
  int64_t extent = shape->extents[axis];
  for (int i = axis; i + 1 < shape->rank; i++) shape->extents[i] = shape->extents[i + 1];
  shape->extents[shape->rank - 1] = extent;
  tensor->last_axis_was = axis + 1;
}

static td_status put_channels_last(td_network *network, td_onnx_tensor *tensor, td_error *err) {
  const td_shape *shape = &tensor->type.shape;
  size_t size = td_dtype_size(tensor->type.dtype), count = (size_t)td_shape_count(shape);
  size_t channels = (size_t)shape->extents[1],
         window = count / (size_t)shape->extents[0] / channels;
  td_buffer *old;
  TD_TRY(renew(network, tensor, count * size, &old, err));
  const char *from = old->data;
  for (char *to = tensor->buffer->data; count;
       count -= channels * window, to += channels * window * size)
    for (size_t channel = 0; channel < channels; channel++)
      for (size_t place = 0; place < window; place++, from += size)
        memcpy(to + (place * channels + channel) * size, from, size);
  td_buffer_release(old);
  move_axis_last(tensor, 1);
  return TD_OK;
}

/* A matrix is taken as filters whose window is one element. */
static td_status pack(td_network *network, td_onnx_tensor *tensor, td_error *err) {
  const td_shape *shape = &tensor->type.shape;
  bool by_rows = tensor->wanted_as == MATRIX;
  int width = network->options.panel_width;
  int64_t columns = shape->extents[by_rows], channels = shape->extents[!by_rows];
  int64_t rows = td_shape_count(shape) / columns, window = rows / channels;
  int64_t column_stride = by_rows ? 1 : rows, channel_stride = by_rows ? columns : window;
  size_t bytes = (size_t)td_panels_count(rows, columns, width) * sizeof(float);
  td_buffer *old;
  TD_TRY(renew(network, tensor, bytes, &old, err));
  float *panels = memset(tensor->buffer->data, 0, bytes);
  for (int64_t first = 0; first < columns; first += width)
    for (int64_t row = 0; row < rows; row++) {
      const float *from = (const float *)old->data + first * column_stride +
                          row % channels * channel_stride + row / channels;
      float *to = panels + td_panel_position(rows, width, row, first);
      for (int64_t i = 0; i < TD_MIN(width, columns - first); i++) to[i] = from[i * column_stride];
    }
  td_buffer_release(old);
  tensor->panel_width = width;
  if (tensor->wanted_as == TRANSPOSED_MATRIX) move_axis_last(tensor, 0);
  return TD_OK;
}

/* A finite number stays finite, since a mask of -3.4e38 may be multiplied by 0. */
static td_status narrow(td_network *network, td_onnx_tensor *tensor, td_error *err) {
  td_dtype dtype = network->options.precision;
  size_t count = (size_t)td_shape_count(&tensor->type.shape);
  td_buffer *old;
  TD_TRY(renew(network, tensor, count * sizeof(uint16_t), &old, err));
  const float *from = old->data, most = (float)td_largest_finite(dtype);
  uint16_t *to = tensor->buffer->data;
  for (size_t i = 0; i < count; i++) {
    float x = fabsf(from[i]) > most && isfinite(from[i]) ? copysignf(most, from[i]) : from[i];
    to[i] = dtype == TD_F16 ? td_f16_from_f32(x) : td_bf16_from_f32(x);
  }
  td_buffer_release(old);
  tensor->type.dtype = dtype;
  tensor->narrowed = true;
  return TD_OK;
}

/* A few long columns would grow to the width of a panel. */
static bool is_worth_packing(const td_onnx_tensor *tensor, int width) {
  form wanted = (form)tensor->wanted_as;
  if (!width || wanted == PLAIN || wanted == GROUPED_FILTERS) return false;
  int64_t count = td_shape_count(&tensor->type.shape);
  int64_t columns = tensor->type.shape.extents[wanted == MATRIX];
  return td_panels_count(count / columns, columns, width) <= 2 * count + SPARE_ELEMENTS;
}

static td_status arrange(td_network *network, td_onnx_tensor *tensor, td_error *err) {
  const td_network_options *options = &network->options;
  form wanted = (form)tensor->wanted_as;
  bool single = tensor->type.dtype == TD_F32, narrows = single && options->precision != TD_F32;
  if (single && !narrows && is_worth_packing(tensor, options->panel_width))
    return pack(network, tensor, err);
  if (wanted == FILTERS || wanted == GROUPED_FILTERS)
    TD_TRY(put_channels_last(network, tensor, err));
  if (narrows && (wanted != PLAIN || !(td_stays_on_host(tensor) || tensor->makes_angle)))
    return narrow(network, tensor, err);
  return TD_OK;
}

td_status td_arrange_weights(td_network *network, td_error *err) {
  const td_flow *flow = &network->flow;
  for (size_t i = flow->graphs.count; i-- > 0;) {
    gather_wants(flow, flow->graphs.items[i]);
    find_angles(flow->edges.items, flow->graphs.items[i]);
  }
  for (td_onnx_tensor *tensor = network->model.tensors; tensor; tensor = tensor->next) {
    if (!tensor->buffer) continue;
    TD_TRY(arrange(network, tensor, err));
    if (td_shape_count(&tensor->type.shape) <= (td_is_float(tensor->type.dtype) ? 1 : MAX_LISTED))
      continue;
    td_onnx_tensor **item = TD_APPEND(&network->model, network->weights);
    if (!item) return td_onnx_no_memory(&network->model, err);
    *item = tensor;
    tensor->weight = network->info.weight_count = network->weights.count;
    network->info.weight_bytes += tensor->buffer->bytes;
  }
  return TD_OK;
}
