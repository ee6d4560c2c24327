/* From operands to a stroke: its loops, their order, and how a GPU shares out its sums. */
#include "kernels/core/util.h"
#include "kernels/ops/linalg/contract/draft.h"
#include "kernels/ops/linalg/contract/nest.h"

enum {
    BUSY_THREADS = 1 << 16, /* about what it takes to fill a GPU */
    BUSY_BLOCKS = 1 << 10,
    LEAST_TERMS = 4,       /* for a thread that shares a sum */
    TERMS_FOR_A_PART = 16, /* likewise, where that takes a second stroke */
    LEAST_TILED = 1 << 18, /* a smaller permutation is not worth a launch of its own */
};

int64_t operand_stride(const Operand *operand, int64_t index) {
    for (int i = 0; operand && i < operand->axis_count; i++)
        if (operand->axes[i].index == index)
            return operand->axes[i].stride;
    return 0;
}

int64_t draft_size(const Draft *draft, const Operand *operand) {
    int64_t size = 1;
    for (int i = 0; i < operand->axis_count; i++)
        size *= network_extent(draft->network, operand->axes[i].index);
    return size;
}

static int add_temporary(Draft *draft, int64_t count) {
    size_t bytes = (size_t)count * dtype_size(draft->assignment->dtype);
    Temporary temporary = {align_up(bytes, DEVICE_ALIGNMENT)};
    text_append(&draft->temporaries, &temporary, sizeof temporary);
    return DRAFTED_COUNT(draft, temporaries, Temporary) - 1;
}

Operand draft_temporary(Draft *draft, const Legs *order) {
    Axis *axes = REGION_NEW(&draft->region, Axis, order->count);
    draft->failed |= !axes;
    int64_t size = 1;
    for (int i = order->count - 1; axes && i >= 0; i--) {
        axes[i] = (Axis){order->list[i], size};
        size *= network_extent(draft->network, order->list[i]);
    }
    return (Operand){BUFFER_WORKSPACE, add_temporary(draft, size), 0, axes ? order->count : 0,
                     axes};
}

/* Adds the loops over an operand's indices, fastest first, but for those in either of `others`. */
static void gather(const Draft *draft, const Operand *const operands[ROLE_COUNT], int role,
                   const Operand *const others[2], Nest *nest) {
    for (int i = operands[role] ? operands[role]->axis_count - 1 : -1; i >= 0; i--) {
        int64_t index = operands[role]->axes[i].index;
        Loop loop = {network_extent(draft->network, index)};
        if (loop.size == 1 || operand_stride(others[0], index) || operand_stride(others[1], index))
            continue;
        Loop *last = nest->count ? &nest->loops[nest->count - 1] : NULL;
        bool continues = last;
        for (int each = 0; each < ROLE_COUNT; each++) {
            loop.strides[each] = operand_stride(operands[each], index);
            continues = continues && loop.strides[each] == last->strides[each] * last->size;
        }
        if (continues)
            last->size *= loop.size;
        else
            nest->loops[nest->count++] = loop;
    }
}

/* Lanes share a sum where the outputs are too few to fill the GPU, or the sum runs along memory. */
static void share_sums(Stroke *stroke, const Nest *summed) {
    bool along = summed->count > 0 && summed->loops[0].strides[ROLE_A] == 1;
    int64_t run = along ? min_i64(summed->loops[0].size / 4, WARP) : 1;
    while (stroke->lanes < STROKE_THREADS &&
           (2 * stroke->lanes <= run || (stroke->outputs * stroke->lanes < BUSY_THREADS &&
                                         stroke->terms / stroke->lanes >= 2 * LEAST_TERMS)))
        stroke->lanes *= 2;
    int64_t most = stroke->terms / stroke->lanes / TERMS_FOR_A_PART;
    if (most >= 8)
        stroke->parts = (int32_t)max_i64(min_i64(BUSY_BLOCKS / STROKE_BLOCKS(stroke), most), 1);
}

static void add_loops(Draft *draft, const Nest *nest, int64_t reach[ROLE_COUNT]) {
    for (int i = 0; i < nest->count; i++) {
        Loop loop = nest->loops[i];
        uint64_t size = (uint64_t)min_i64(loop.size, INT32_MAX);
        while ((uint64_t)1 << loop.shift < size)
            loop.shift++;
        loop.multiplier = (uint32_t)(((((uint64_t)1 << loop.shift) - size) << 32) / size + 1);
        text_append(&draft->loops, &loop, sizeof loop);
        for (int role = 0; role < ROLE_COUNT; role++)
            reach[role] += (loop.size - 1) * loop.strides[role];
    }
}

/* A slice's number moves the operands in buffers; a temporary holds only the slice. */
static void gather_cuts(const Draft *draft, const Operand *const operands[ROLE_COUNT], Nest *nest) {
    for (int i = 0; i < draft->cut_count; i++) {
        int index = draft->cuts[i];
        Loop loop = {draft->network->parts[index]};
        for (int role = 0; role < ROLE_COUNT; role++)
            if (operands[role] && operands[role]->buffer != BUFFER_WORKSPACE)
                loop.strides[role] =
                    operand_stride(operands[role], index) * network_extent(draft->network, index);
        nest->loops[nest->count++] = loop;
    }
}

static void add_stroke(Draft *draft, DraftStroke *drafted,
                       const Operand *const operands[ROLE_COUNT], const Nest *kept,
                       const Nest *summed) {
    Stroke *stroke = &drafted->stroke;
    Nest cuts;
    cuts.count = 0;
    gather_cuts(draft, operands, &cuts);
    for (int role = 0; role < ROLE_COUNT; role++) {
        const Operand *operand = operands[role];
        stroke->buffers[role] = operand ? operand->buffer : NO_BUFFER;
        stroke->offsets[role] = operand ? operand->offset : 0;
        drafted->temporaries[role] =
            stroke->buffers[role] == BUFFER_WORKSPACE ? operand->temporary : -1;
    }
    stroke->adds = cuts.count > 0 && stroke->buffers[ROLE_C] != BUFFER_WORKSPACE;
    stroke->first_loop = DRAFTED_COUNT(draft, loops, Loop);
    stroke->kept_loops = kept->count;
    stroke->summed_loops = summed->count;
    stroke->slice_loops = cuts.count;

    int64_t reach[ROLE_COUNT] = {0};
    add_loops(draft, kept, reach);
    add_loops(draft, summed, reach);
    int64_t most = max_i64(stroke->outputs, stroke->terms);
    for (int role = 0; role < ROLE_COUNT; role++)
        most = max_i64(most, reach[role]);
    drafted->wide = most > INT32_MAX - STROKE_THREADS * STROKE_ITEMS;
    add_loops(draft, &cuts, reach);
    drafted->slices = nest_size(&cuts);
    drafted->stage = draft->stage;
    text_append(&draft->strokes, drafted, sizeof *drafted);
}

/* The parts of each sum go to a temporary, and a second stroke adds them up, in a fixed order. */
static void add_in_parts(Draft *draft, DraftStroke *first,
                         const Operand *const operands[ROLE_COUNT], Nest *kept,
                         const Nest *summed) {
    int64_t outputs = first->stroke.outputs, parts = first->stroke.parts, stride = 1;
    Operand partial = {BUFFER_WORKSPACE, add_temporary(draft, parts * outputs)};
    Nest kept_again = *kept, over_parts = {1, {{parts, {outputs}}}};
    for (int i = 0; i < kept->count; i++) {
        kept->loops[i].strides[ROLE_C] = kept_again.loops[i].strides[ROLE_A] = stride;
        kept_again.loops[i].strides[ROLE_B] = 0;
        stride *= kept->loops[i].size;
    }
    add_stroke(draft, first, (const Operand *[]){operands[ROLE_A], operands[ROLE_B], &partial},
               kept, summed);
    DraftStroke second = {{.outputs = outputs, .terms = parts, .lanes = 1}};
    share_sums(&second.stroke, &over_parts);
    second.stroke.parts = 1;
    add_stroke(draft, &second, (const Operand *[]){&partial, NULL, operands[ROLE_C]}, &kept_again,
               &over_parts);
}

static void order_outputs(const Draft *draft, const Operand *const operands[ROLE_COUNT],
                          Stroke *stroke, Nest *kept) {
    bool permutes = !operands[ROLE_B] && stroke->terms == 1;
    bool is_temporary = operands[ROLE_C]->buffer == BUFFER_WORKSPACE;
    if (is_temporary && !permutes) /* it was laid out to suit `a` */
        return;
    bool may_tile = permutes && draft->assignment->device != DEVICE_CPU &&
                    stroke->outputs >= LEAST_TILED && (is_temporary || draft->cut_count == 0);
    if (!(may_tile && nest_tile(kept, stroke)) &&
        stroke->outputs > (int64_t)STROKE_THREADS * STROKE_ITEMS)
        nest_interleave(kept);
}

void draft_stroke(Draft *draft, const Operand *a, const Operand *b, const Operand *c,
                  const Matrices *matrices) {
    const Operand *operands[ROLE_COUNT] = {a, b, c};
    Nest kept, summed;
    kept.count = summed.count = 0;
    gather(draft, operands, ROLE_C, (const Operand *[]){NULL, NULL}, &kept);
    gather(draft, operands, ROLE_A, (const Operand *[]){c, NULL}, &summed);
    gather(draft, operands, ROLE_B, (const Operand *[]){c, a}, &summed);
    DraftStroke drafted = {
        {.outputs = nest_size(&kept), .terms = nest_size(&summed), .lanes = 1, .parts = 1}};
    if (!matrices)
        order_outputs(draft, operands, &drafted.stroke, &kept);
    if (matrices)
        drafted.matrices = *matrices;
    else if (draft->assignment->device != DEVICE_CPU)
        share_sums(&drafted.stroke, &summed);
    if (drafted.stroke.parts > 1)
        add_in_parts(draft, &drafted, operands, &kept, &summed);
    else
        add_stroke(draft, &drafted, operands, &kept, &summed);
}

void draft_clear(Draft *draft, int buffer, int64_t count) {
    Nest kept = {1, {{count, {[ROLE_C] = 1}}}}, none = {0};
    DraftStroke drafted = {{.outputs = count, .lanes = 1, .parts = 1}};
    add_stroke(draft, &drafted, (const Operand *[]){NULL, NULL, &(Operand){buffer}}, &kept, &none);
}
