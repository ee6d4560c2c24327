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

/* Defines a function that replaces `x` and its states. `push` is Momentum's weight of the gradient.
 */
#define DESCENT_STEP(name, T)                                                              \
    void name(const Descent *d, T rate, T push, T gradient, T *x, T *first, T *second) {   \
        T alpha = (T)d->alpha, g = (T)d->pull * *x + gradient;                             \
        if (d->kind == DESCENT_MOMENTUM) {                                                 \
            *first = alpha * *first + push * g;                                            \
            *x -= rate * (d->nesterov ? g + alpha * *first : *first);                      \
        } else if (d->kind == DESCENT_ADAGRAD) {                                           \
            *first += g * g;                                                               \
            *x -= rate * (g / ((T)sqrt(*first) + (T)d->epsilon));                          \
        } else {                                                                           \
            *first = alpha * *first + (T)(1 - d->alpha) * g;                               \
            *second = (T)d->beta * *second + (T)(1 - d->beta) * (g * g);                   \
            *x = (*x - rate * (*first / ((T)sqrt(*second) + (T)d->epsilon))) * (T)d->keep; \
        }                                                                                  \
    }
