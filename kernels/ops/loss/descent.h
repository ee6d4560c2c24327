/* An optimiser's arithmetic on one element, for both back ends. CUDA C++ also includes this. */
#pragma once

#include "kernels/core/dtype.h"

typedef enum DescentKind { DESCENT_MOMENTUM, DESCENT_ADAGRAD, DESCENT_ADAM } DescentKind;

enum { DESCENT_MOST_STATES = 2 };

/* Unused members are 0. It has no padding, since payloads are compared as bytes. */
typedef struct Descent {
    DescentKind kind;
    int nesterov;
    double alpha, beta, epsilon;
    double pull; /* the share of a tensor that joins its gradient */
    double keep; /* Adam's result is scaled by it */
} Descent;

static inline int descent_state_count(const Descent *descent) {
    return descent->kind == DESCENT_ADAM ? 2 : 1;
}

/* One tensor's memory. A result may replace what it comes from. */
typedef struct DescentTensor {
    const void *gradient;
    const void *before[1 + DESCENT_MOST_STATES]; /* the tensor, then its states */
    void *after[1 + DESCENT_MOST_STATES];
    int64_t count;
} DescentTensor;

/* Defines a function that replaces `own`: an element, then its states. `push` is Momentum's weight
 * of the gradient, and `root` takes a square root of a T. */
#define DESCENT_STEP(name, T, root)                                                           \
    void name(const Descent *d, T rate, T push, T gradient, T own[1 + DESCENT_MOST_STATES]) { \
        T alpha = (T)d->alpha, epsilon = (T)d->epsilon, g = (T)d->pull * own[0] + gradient;   \
        if (d->kind == DESCENT_MOMENTUM) {                                                    \
            own[1] = alpha * own[1] + push * g;                                               \
            own[0] -= rate * (d->nesterov ? g + alpha * own[1] : own[1]);                     \
        } else if (d->kind == DESCENT_ADAGRAD) {                                              \
            own[1] += g * g;                                                                  \
            own[0] -= rate * (g / (root(own[1]) + epsilon));                                  \
        } else {                                                                              \
            own[1] = alpha * own[1] + (T)(1 - d->alpha) * g;                                  \
            own[2] = (T)d->beta * own[2] + (T)(1 - d->beta) * (g * g);                        \
            own[0] = (own[0] - rate * (own[1] / (root(own[2]) + epsilon))) * (T)d->keep;      \
        }                                                                                     \
    }
