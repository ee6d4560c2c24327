/* What one hidden unit does in a tick (recurrence_layout.h), forward and backward: all the
 * arithmetic of LSTM, GRU and RNN, for every algorithm on both back ends.
 *
 * C works in double. For CUDA the same text is the body of a template, Cell<Real>, whose Real is
 * also the type of the tensors. */
#pragma once

#include <math.h>

#include "kernels/ops/recurrent/recurrence_layout.h"

#ifdef __CUDACC__
#define CELL_FUNCTION static __device__ __forceinline__
#define CELL_LOAD(r, array, index) static_cast<const Real *>(array)[index]
#define CELL_STORE(r, array, index, value) (static_cast<Real *>(array)[index] = (value))
template <typename Real> struct Cell {
#else
#define CELL_FUNCTION static inline
#define CELL_LOAD(r, array, index) dtype_load((r)->wide, array, index)
#define CELL_STORE(r, array, index, value) dtype_store((r)->wide, array, index, value)
typedef double Real;
#endif

    /* The caller sets all but `time` and `operands`, and keeps h and c from tick to tick. */
    typedef struct Unit {
        const Recurrence *r;
        const RecurrenceData *data;
        int direction;
        int64_t sequence, index;
        int64_t time;
        Real h, c; /* the state, or its gradient. A GRU keeps a gate in c between phases */
        Real
            sums[MOST_GATES]; /* of the last product, and then zeros. Backward, they are added up */
        Real operands[MOST_GATES]; /* for the next product */
    } Unit;

    /* What is saved for the backward pass: each gate before its function, and then these. */
    enum { SAVED_GRU_SUM = 3, SAVED_STATE = 4 };

    /* A function's value at a point, and its derivative there. */
    typedef struct Point {
        Real value, slope;
    } Point;

    CELL_FUNCTION Point cell_point(Real value, Real slope) {
        Point point = {value, slope};
        return point;
    }

    CELL_FUNCTION Real cell_sigmoid(Real x) {
        return 1 / (1 + exp(-x));
    }

    /* Comparisons are written so that a NaN passes through. */
    CELL_FUNCTION Point cell_function(const CellFunction *function, Real x) {
        Real alpha = (Real)function->alpha, beta = (Real)function->beta, y;
        switch (function->kind) {
        case FUNCTION_RELU:
            return x <= 0 ? cell_point(0, 0) : cell_point(x, 1);
        case FUNCTION_TANH:
            y = tanh(x);
            return cell_point(y, 1 - y * y);
        case FUNCTION_SIGMOID:
            y = cell_sigmoid(x);
            return cell_point(y, y * (1 - y));
        case FUNCTION_AFFINE:
            return cell_point(alpha * x + beta, alpha);
        case FUNCTION_LEAKY_RELU:
            return x <= 0 ? cell_point(alpha * x, alpha) : cell_point(x, 1);
        case FUNCTION_THRESHOLDED_RELU:
            return x < alpha ? cell_point(0, 0) : cell_point(x, 1);
        case FUNCTION_SCALED_TANH:
            y = tanh(beta * x);
            return cell_point(alpha * y, alpha * beta * (1 - y * y));
        case FUNCTION_HARD_SIGMOID:
            y = alpha * x + beta;
            return y <= 0 || y >= 1 ? cell_point(y <= 0 ? 0 : 1, 0) : cell_point(y, alpha);
        case FUNCTION_ELU:
            return x <= 0 ? cell_point(alpha * expm1(x), alpha * exp(x)) : cell_point(x, 1);
        case FUNCTION_SOFTSIGN:
            y = 1 / (1 + fabs(x));
            return cell_point(x * y, y * y);
        default:
            return cell_point((x > 0 ? x : 0) + log1p(exp(-fabs(x))), cell_sigmoid(x));
        }
    }

    /* A gate: the direction's function number `which`, on a clipped input. */
    CELL_FUNCTION Point cell_gate(const Unit *u, int which, Real x) {
        Real clip = (Real)u->r->clip;
        bool clipped = fabs(x) > clip;
        Point point =
            cell_function(&u->r->functions[u->direction][which], clipped ? copysign(clip, x) : x);
        return cell_point(point.value, clipped ? 0 : point.slope);
    }

    /* The unit's place in a tensor of the shape [T, B, D, slots H]. */
    CELL_FUNCTION int64_t cell_at(const Unit *u, int slots, int slot) {
        int64_t row = (u->time * u->r->batch + u->sequence) * u->r->directions + u->direction;
        return (row * slots + slot) * u->r->hidden + u->index;
    }

    CELL_FUNCTION Real cell_read(const Unit *u, int input, int64_t at) {
        return u->data->in[input] ? CELL_LOAD(u->r, u->data->in[input], at) : 0;
    }

    CELL_FUNCTION void cell_write(const Unit *u, int output, int64_t at, Real value) {
        if (u->data->out[output])
            CELL_STORE(u->r, u->data->out[output], at, value);
    }

    /* From an input of the shape [D, slots H]. */
    CELL_FUNCTION Real cell_parameter(const Unit *u, int input, int slots, int slot) {
        return cell_read(u, input, (u->direction * slots + slot) * u->r->hidden + u->index);
    }

    /* `value` times a gate's peephole. Without peepholes, even an infinite one gives zero. */
    CELL_FUNCTION Real cell_peep(const Unit *u, int gate, Real value) {
        return u->r->peepholes ? cell_parameter(u, IN_PEEPHOLES, PEEPHOLES, gate) * value : 0;
    }

    CELL_FUNCTION Real cell_projected(const Unit *u, int gate) {
        return cell_read(u, IN_GATES, cell_at(u, u->r->gates, u->r->slots[gate]));
    }

    CELL_FUNCTION Real cell_sum(const Unit *u, int gate) {
        int slot = u->r->slots[gate];
        return u->sums[slot] + cell_parameter(u, IN_BIAS, u->r->gates, slot);
    }

    CELL_FUNCTION Real cell_save(const Unit *u, int slot, Real value) {
        cell_write(u, OUT_SAVED, cell_at(u, recurrence_saved_slots(u->r), slot), value);
        return value;
    }

    CELL_FUNCTION Real cell_saved(const Unit *u, int slot) {
        return cell_read(u, IN_GATES, cell_at(u, recurrence_saved_slots(u->r), slot));
    }

    /* A gate's value, from the step's input and `rest`. */
    CELL_FUNCTION Real cell_open(const Unit *u, int gate, int which, Real rest) {
        return cell_gate(u, which, cell_save(u, gate, cell_projected(u, gate) + rest)).value;
    }

    CELL_FUNCTION Point cell_reopen(const Unit *u, int gate, int which) {
        return cell_gate(u, which, cell_saved(u, gate));
    }

    /* Gives out the gradient at a gate's input, which is also that of its sum. */
    CELL_FUNCTION Real cell_emit(Unit *u, int gate, Real gradient) {
        int slot = u->r->slots[gate];
        cell_write(u, OUT_STEPS, cell_at(u, u->r->gates, slot), gradient);
        u->operands[slot] = gradient;
        return gradient;
    }

    CELL_FUNCTION void cell_lstm_forward(Unit *u) {
        Real before = cell_save(u, SAVED_STATE, u->c);
        Real i =
            cell_open(u, LSTM_INPUT, 0, cell_sum(u, LSTM_INPUT) + cell_peep(u, LSTM_INPUT, before));
        Real f = cell_open(u, LSTM_FORGET, 0,
                           cell_sum(u, LSTM_FORGET) + cell_peep(u, LSTM_FORGET, before));
        Real g = cell_open(u, LSTM_CANDIDATE, 1, cell_sum(u, LSTM_CANDIDATE));
        u->c = (u->r->input_forget ? 1 - i : f) * before + i * g;
        Real o = cell_open(u, LSTM_OUTPUT, 0,
                           cell_sum(u, LSTM_OUTPUT) + cell_peep(u, LSTM_OUTPUT, u->c));
        u->h = o * cell_function(&u->r->functions[u->direction][2], u->c).value;
    }

    CELL_FUNCTION void cell_lstm_backward(Unit *u) {
        bool coupled = u->r->input_forget;
        Point i = cell_reopen(u, LSTM_INPUT, 0), o = cell_reopen(u, LSTM_OUTPUT, 0);
        Point f = coupled ? cell_point(1 - i.value, 0) : cell_reopen(u, LSTM_FORGET, 0);
        Point g = cell_reopen(u, LSTM_CANDIDATE, 1);
        Real before = cell_saved(u, SAVED_STATE), after = f.value * before + i.value * g.value;
        Point shown = cell_function(&u->r->functions[u->direction][2], after);

        Real d_o = cell_emit(u, LSTM_OUTPUT, u->h * shown.value * o.slope);
        Real d_c = u->c + u->h * o.value * shown.slope + cell_peep(u, LSTM_OUTPUT, d_o);
        Real d_i = cell_emit(u, LSTM_INPUT, d_c * (coupled ? g.value - before : g.value) * i.slope);
        Real d_f = cell_emit(u, LSTM_FORGET, d_c * before * f.slope);
        cell_emit(u, LSTM_CANDIDATE, d_c * i.value * g.slope);
        cell_write(u, OUT_SAVED, cell_at(u, PEEPHOLES, LSTM_INPUT), d_i * before);
        cell_write(u, OUT_SAVED, cell_at(u, PEEPHOLES, LSTM_OUTPUT), d_o * after);
        cell_write(u, OUT_SAVED, cell_at(u, PEEPHOLES, LSTM_FORGET), d_f * before);
        u->c = d_c * f.value + cell_peep(u, LSTM_INPUT, d_i) + cell_peep(u, LSTM_FORGET, d_f);
        u->h = 0;
    }

    CELL_FUNCTION void cell_gru_forward(Unit *u, int phase) {
        Real rest = u->sums[0];
        if (phase == 0) {
            u->c = cell_open(u, GRU_UPDATE, 0, cell_sum(u, GRU_UPDATE));
            Real reset = cell_open(u, GRU_RESET, 0, cell_sum(u, GRU_RESET));
            if (u->r->phases == 2) {
                u->operands[0] = reset * u->h;
                return;
            }
            rest = reset * cell_save(u, SAVED_GRU_SUM, cell_sum(u, GRU_CANDIDATE));
        }
        Real candidate = cell_open(u, GRU_CANDIDATE, 1, rest);
        u->h = (1 - u->c) * candidate + u->c * cell_save(u, SAVED_STATE, u->h);
    }

    /* The first phase of two, where `sum` is the gradient of the state after its reset. */
    CELL_FUNCTION void cell_gru_backward_reset(Unit *u, Real sum) {
        Point reset = cell_reopen(u, GRU_RESET, 0);
        cell_emit(u, GRU_UPDATE, u->c);
        cell_emit(u, GRU_RESET, sum * cell_saved(u, SAVED_STATE) * reset.slope);
        u->h += sum * reset.value;
    }

    CELL_FUNCTION void cell_gru_backward(Unit *u) {
        Point update = cell_reopen(u, GRU_UPDATE, 0), candidate = cell_reopen(u, GRU_CANDIDATE, 1);
        Real d_candidate = cell_emit(u, GRU_CANDIDATE, u->h * (1 - update.value) * candidate.slope);
        u->c = u->h * (cell_saved(u, SAVED_STATE) - candidate.value) * update.slope;
        u->h *= update.value;
        if (u->r->phases == 2) {
            u->operands[0] = d_candidate;
            return;
        }
        Point reset = cell_reopen(u, GRU_RESET, 0);
        cell_emit(u, GRU_UPDATE, u->c);
        cell_emit(u, GRU_RESET, d_candidate * cell_saved(u, SAVED_GRU_SUM) * reset.slope);
        u->operands[GRU_CANDIDATE] = d_candidate * reset.value;
    }

    CELL_FUNCTION int64_t cell_length(const Unit *u) {
        const int32_t *lengths = (const int32_t *)u->data->in[IN_LENGTHS];
        return lengths ? lengths[u->sequence] : u->r->steps;
    }

    /* Moves to the step of the product that follows `tick`, and says whether the sequence has it.
     */
    CELL_FUNCTION bool cell_seek(Unit *u, int64_t tick) {
        int64_t step = u->r->phases == 1 ? tick : tick / 2;
        bool reverse = u->r->reverse || u->direction == 1;
        u->time = reverse != (u->r->backward != 0) ? u->r->steps - 1 - step : step;
        return u->time < cell_length(u);
    }

    /* Takes in the product that followed `tick`. Past its length a sequence keeps its state. */
    CELL_FUNCTION void cell_forward(Unit *u, int64_t tick) {
        int phase = recurrence_phase(u->r, tick);
        bool active = cell_seek(u, tick);
        if (active && u->r->kind == CELL_LSTM)
            cell_lstm_forward(u);
        else if (active && u->r->kind == CELL_GRU)
            cell_gru_forward(u, phase);
        else if (active)
            u->h = cell_open(u, 0, 0, cell_sum(u, 0));
        if (phase < u->r->phases - 1)
            return;
        cell_write(u, OUT_STEPS, cell_at(u, 1, 0), active ? u->h : 0);
        u->operands[0] = u->h;
    }

    CELL_FUNCTION void cell_skip_backward(Unit *u) {
        for (int gate = 0; gate < u->r->gates; gate++)
            cell_emit(u, gate, 0);
        for (int gate = 0; gate < PEEPHOLES; gate++)
            cell_write(u, OUT_SAVED, cell_at(u, PEEPHOLES, gate), 0);
    }

    /* Takes in the last product, and makes the operands of the one that follows `tick`. */
    CELL_FUNCTION void cell_backward(Unit *u, int64_t tick) {
        Real sum = (u->sums[0] + u->sums[1]) + (u->sums[2] + u->sums[3]);
        bool within_step = recurrence_phase(u->r, tick) < u->r->phases - 1;
        if (!within_step)
            u->h += sum;
        if (tick == recurrence_last_tick(u->r))
            return;
        if (!cell_seek(u, tick)) {
            cell_skip_backward(u);
            return;
        }
        if (within_step) {
            cell_gru_backward_reset(u, sum);
            return;
        }
        u->h += cell_read(u, IN_Y_GRAD, cell_at(u, 1, 0));
        if (u->r->kind == CELL_LSTM) {
            cell_lstm_backward(u);
        } else if (u->r->kind == CELL_GRU) {
            cell_gru_backward(u);
        } else {
            cell_emit(u, 0, u->h * cell_reopen(u, 0, 0).slope);
            u->h = 0;
        }
    }

    /* Any length is harmless to the steps. */
    CELL_FUNCTION void cell_check_length(const Unit *u) {
        int64_t length = cell_length(u);
        if (u->index == 0 && (length < 0 || length > u->r->steps))
            raise_fault(u->data->fault, length);
    }

    /* Keeps the operands of the product that follows `tick`, for the weights' gradient. */
    CELL_FUNCTION void cell_record_operands(Unit *u, int64_t tick) {
        const Recurrence *r = u->r;
        int phase = recurrence_phase(r, tick), count = recurrence_operand_count(r, phase);
        if (!u->data->out[OUT_OPERANDS + phase])
            return;
        bool active = cell_seek(u, tick);
        int64_t row = (u->direction * r->steps + u->time) * r->batch + u->sequence;
        for (int i = 0; i < count; i++)
            cell_write(u, OUT_OPERANDS + phase, (row * count + i) * r->hidden + u->index,
                       active ? u->operands[i] : 0);
    }

    /* Tick 0 sets h and c, and is given zeros as its sums. */
    CELL_FUNCTION void cell_tick(Unit *u, int64_t tick) {
        int64_t state = (u->direction * u->r->batch + u->sequence) * u->r->hidden + u->index;
        if (tick == 0) {
            cell_check_length(u);
            u->h = cell_read(u, IN_H, state);
            u->c = cell_read(u, IN_C, state);
        }
        u->operands[0] = u->h;
        if (u->r->backward)
            cell_backward(u, tick);
        else if (tick > 0)
            cell_forward(u, tick - 1);

        if (tick < recurrence_last_tick(u->r)) {
            cell_record_operands(u, tick);
            return;
        }
        cell_write(u, OUT_H, state, u->h);
        cell_write(u, OUT_C, state, u->c);
    }

#ifdef __CUDACC__
};
#endif
