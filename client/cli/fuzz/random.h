/* SplitMix64, in integers alone, so that a seed means the same on every machine. C leaves the order
 * of arguments and of most operands open, so an expression may hold only one unsequenced draw. */
#ifndef TD_CLI_FUZZ_RANDOM_H
#define TD_CLI_FUZZ_RANDOM_H

#include "kernels/base/macros.h"

typedef struct {
  uint64_t state;
} td_dice;

static inline uint64_t td_roll(td_dice *dice) {
  uint64_t bits = dice->state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/* From 0 to count - 1. */
static inline int64_t td_below(td_dice *dice, int64_t count) {
  return (int64_t)((unsigned __int128)td_roll(dice) * (uint64_t)count >> 64);
}

/* Both ends are included. */
static inline int64_t td_between(td_dice *dice, int64_t low, int64_t high) {
  return low + td_below(dice, high - low + 1);
}

static inline bool td_chance(td_dice *dice, int percent) { return td_below(dice, 100) < percent; }

#define TD_ONE_OF(dice, array) ((array)[td_below((dice), TD_COUNTOF(array))])

/* Fills order with 0 to count - 1. */
static inline void td_shuffled(td_dice *dice, int count, int *order) {
  for (int i = 0; i < count; i++) {
    int other = (int)td_below(dice, i + 1);
    order[i] = i;
    order[i] = order[other];
    order[other] = i;
  }
}

#endif
