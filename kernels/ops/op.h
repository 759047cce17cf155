/* The registry's row: everything that is known about one op. Validation, ListOps, the op
 * reference, the CPU loops and the GPU kernels are all made from the rows in ops.def.
 * Rows are constant, so any thread may read them. */
#ifndef TD_OPS_OP_H
#define TD_OPS_OP_H

#include "kernels/base/scalar.h"
#include "kernels/base/shape.h"

typedef struct td_op td_op;

typedef enum { TD_OP_ELEMENTWISE, TD_OP_REDUCTION, TD_OP_VIEW, TD_OP_ROUTINE } td_op_kind;

/* How an op's arithmetic is given. Backends see only the first two and TD_FORM_REDUCE. */
typedef enum {
  TD_FORM_EXPRESSION, /* source[kind]: an expression, valid as C and as CUDA; see arithmetic.h. */
  TD_FORM_MATH,       /* math: one function of <math.h>, for f32 and f64. */
  TD_FORM_RECIPE,     /* recipe: other rows, composed in the working precision. */
  TD_FORM_CREATION,   /* A formula over positions; see creation.def. */
  TD_FORM_REDUCE,     /* combine, folded over the reduced axes. */
  TD_FORM_VIEW,       /* None: its shape rule says which elements it shows. */
  TD_FORM_ROUTINE,    /* Each backend's own; see kernels/program/routine.h. */
} td_op_form;

/* Only data is promoted. A number must be a weak scalar. */
typedef enum { TD_ROLE_DATA, TD_ROLE_INDICES, TD_ROLE_MASK, TD_ROLE_NUMBER } td_input_role;

typedef struct {
  const char *name, *description;
  bool optional;
  /* Its values decide the result's shape, so they are read when the program is validated. */
  bool fixes_shape;
  /* The rest is for routine ops. */
  bool may_be_weak;
  bool variadic; /* It is the row's only input, and stands for one or more. */
  td_input_role role;
} td_input_spec;

typedef enum {
  TD_ATTR_NUMBER,
  TD_ATTR_BOOL,
  TD_ATTR_DTYPE,
  TD_ATTR_AXES,
  TD_ATTR_INTEGERS,
  TD_ATTR_INTEGER,
  TD_ATTR_CHOICE,
} td_attr_type;

typedef struct {
  const char *name, *description;
  td_attr_type type;
  bool required;
  const char *default_text;   /* For people. NULL if there is no plain default. */
  double default_number;      /* For TD_ATTR_NUMBER. A whole one is a weak integer. */
  const char *const *choices; /* For TD_ATTR_CHOICE: the default first, and NULL last. */
} td_attr_spec;

/* A recipe is a postfix list that ends with TD_TERM_END. */
typedef struct {
  enum { TD_TERM_END, TD_TERM_INPUT, TD_TERM_ATTR, TD_TERM_OP } kind;
  int index; /* Of the input, the attribute, or the row (a td_op_id). */
} td_term;

typedef enum {
  TD_EXACT_UNLESS_FLOAT, /* Rounds when it computes in a float dtype. */
  TD_EXACT_ALWAYS,
} td_exactness;

/* How a stands to b. */
typedef enum { TD_BELOW = 1, TD_EQUAL = 2, TD_ABOVE = 4 } td_order;

struct td_op {
  const char *name;
  int id;                     /* A td_op_id: the row's place in the table. */
  bool internal;              /* A part of recipes, which clients can neither list nor call. */
  const char *const *aliases; /* NULL, or a list that ends with NULL. */
  const char *category, *description;
  td_op_kind kind;
  const td_input_spec *inputs; /* Ends with a NULL name, as attrs does. */
  const td_attr_spec *attrs;   /* May be NULL. */
  const struct td_type_rule *type_rule;
  const struct td_shape_rule *shape_rule;

  td_exactness exactness;
  bool floats_vary;     /* In floats it is not even deterministic. */
  float max_ulp;        /* In f32 and f64; 0 if no bound is stated. 0.5 is correctly rounded. */
  const char *accuracy; /* What max_ulp leaves unsaid, or NULL. */

  /* Without this, a complex input or dtype attribute is refused. An expression or a math row that
   * has it is listed in complex_arithmetic.h or complex_functions.h. */
  bool takes_complex;
  /* The bounds in c64 and c128, in ULP of the result's modulus. INFINITY states none, and 0 means
   * that the fields above hold for each part. */
  float complex_ulp[2];

  td_op_form form;
  int arity;                         /* Operands of an expression or a math function. */
  const char *source[TD_KIND_COUNT]; /* NULL for a kind that it does not compute in. */
  const char *fault;                 /* What it means when the expression raises fault. */
  const char *math;                  /* "exp": the name of the f64 function. */
  bool costly;                       /* An expression takes as long as a math function. */
  const td_term *recipe;
  const td_term *integer_recipe; /* If not NULL, integers take this, whatever the form. */
  const td_term *complex_recipe; /* The same for complex numbers. */
  /* A comparison of integers takes this if one is weak. That one is clamped to the dtype, which can
   * change the answer only where the two are then equal. Number attribute 0 is the answer there. */
  const td_term *clamped_recipe;
  unsigned true_if;     /* Of a comparison: a set of td_order. Otherwise 0. */
  const td_op *combine; /* An expression row: add, mul, maximum or minimum. */
  /* The reduction gives the position of the first element that combine would pick, not its value.
   * A NaN beats every number, and zeros of either sign are equal. */
  bool picks_index;
  bool averages;      /* Divides by the count afterwards. */
  bool needs_element; /* Has no value over nothing. */
  int over_nothing;   /* Otherwise, that value. */

  /* If not NULL, the elements decide the result's extent along unknown_axis. The shape rule gives
   * the most that it can be, and this says so in words. No node may read such a result. */
  const char *extent_bound;
  int unknown_axis;
};

/* What describes input index of a use of op, which takes so many. */
static inline const td_input_spec *td_op_input(const td_op *op, size_t index) {
  return &op->inputs[op->inputs->variadic ? 0 : index];
}

#endif
