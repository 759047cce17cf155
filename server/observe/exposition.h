/* Writes Prometheus's text format. The samples of a family must follow its heading. */
#ifndef TD_OBSERVE_EXPOSITION_H
#define TD_OBSERVE_EXPOSITION_H

#include "kernels/base/text.h"
#include "server/observe/meter.h"

#define TD_EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Keys and values by turns. They end at a NULL key, and NULL stands for none. */
typedef const char *const *td_labels;
#define TD_LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A name that ends in _total is a counter's, and any other a gauge's. */
void td_expose_family(td_text *out, const char *name, const char *help);
void td_expose_sample(td_text *out, const char *name, td_labels labels, double value);

/* A family of one sample. */
void td_expose_one(td_text *out, const char *name, const char *help, double value);

void td_expose_histogram_family(td_text *out, const char *name, const char *help);
void td_expose_histogram(td_text *out, const char *name, td_labels labels,
                         const td_meter_reading *reading);

/* The process_ families that Prometheus's own libraries give. */
void td_expose_process(td_text *out);

#endif
