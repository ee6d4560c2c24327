/* scikit-learn's schedule for t-SNE: 250 steps with the affinities exaggerated, then the rest with
 * more momentum. Either stage ends early when it stops making progress. */
#include <math.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/tsne/tsne.h"

enum { STEPS_BETWEEN_SORTS = 10, STEPS_BETWEEN_CHECKS = 50 };

#define ANGLE 0.5F
#define FINE_ANGLE 0.15F /* for the divergence that is returned */

typedef struct Descent {
    Procedure *procedure;
    const TsneEngine *engine;
    TsneMap map;
    int64_t step, most_steps;
    int64_t moves; /* since the last checkpoint */
} Descent;

typedef struct Stage {
    TsnePace pace;
    int64_t end;
    int64_t patience; /* steps without a better divergence */
} Stage;

static Status find_forces(const Descent *descent, float angle, bool sort) {
    const TsneEngine *engine = descent->engine;
    if (sort) {
        TRY(engine->fit_tree(descent->procedure, &descent->map));
        TRY(engine->sort(descent->procedure, &descent->map));
    }
    TRY(engine->fit_tree(descent->procedure, &descent->map));
    return engine->find_forces(descent->procedure, &descent->map, angle);
}

static Status read_totals(const Descent *descent, double *divergence, double *gradient_norm) {
    TsneTotals totals;
    TRY(procedure_copy(descent->procedure, &totals, descent->map.totals, sizeof totals));
    *divergence = totals.mismatch + log(totals.similarity);
    *gradient_norm = sqrt(totals.gradient);
    if (!isfinite(*divergence))
        return INVALID(descent->procedure->error, "attributes.learning_rate",
                       "the embedding grew beyond FP32's range; lower learning_rate or "
                       "early_exaggeration");
    return STATUS_OK;
}

static Status note_progress(Descent *descent) {
    descent->moves += descent->map.rows;
    if (descent->moves < descent->engine->moves_between_checkpoints &&
        descent->step % STEPS_BETWEEN_CHECKS != 0)
        return STATUS_OK;
    descent->moves = 0;
    Procedure *procedure = descent->procedure;
    TRY(stream_finish(procedure->stream, procedure->error));
    double done = (double)descent->step / (double)descent->most_steps;
    return procedure_checkpoint(procedure, TSNE_SEARCH_SHARE + (1 - TSNE_SEARCH_SHARE) * done);
}

static Status take_step(Descent *descent, const TsnePace *pace, bool measure) {
    TRY(find_forces(descent, ANGLE, descent->step % STEPS_BETWEEN_SORTS == 0));
    if (measure)
        TRY(descent->engine->find_mismatch(descent->procedure, &descent->map));
    TRY(descent->engine->move(descent->procedure, &descent->map, pace, measure));
    descent->step++;
    return note_progress(descent);
}

static Status run_stage(Descent *descent, const Stage *stage) {
    TRY(tsne_map_rest(descent->procedure, &descent->map));
    double least_norm = node_real(descent->procedure->node, "min_grad_norm");
    double best = INFINITY;
    int64_t best_step = descent->step;
    while (descent->step < stage->end) {
        bool check = (descent->step + 1) % STEPS_BETWEEN_CHECKS == 0;
        TRY(take_step(descent, &stage->pace, check));
        if (!check)
            continue;
        double divergence, gradient_norm;
        TRY(read_totals(descent, &divergence, &gradient_norm));
        bool improved = divergence < best;
        if (improved) {
            best = divergence;
            best_step = descent->step;
        }
        bool stalled = !improved && descent->step - best_step > stage->patience;
        if (stalled || gradient_norm <= least_norm)
            break;
    }
    return STATUS_OK;
}

static Status descend(Descent *descent) {
    const Node *node = descent->procedure->node;
    double exaggeration = node_real(node, "early_exaggeration");
    const Attribute *given = node_attribute(node, "learning_rate");
    float rate =
        (float)(given->given ? given->real : fmax(descent->map.rows / exaggeration / 4, 50));
    Stage early = {
        {(float)exaggeration, 0.5F, rate}, TSNE_EXAGGERATED_STEPS, TSNE_EXAGGERATED_STEPS};
    Stage late = {{1, 0.8F, rate}, descent->most_steps, node_int(node, "n_iter_without_progress")};
    TRY(run_stage(descent, &early));
    return run_stage(descent, &late);
}

static Status output_divergence(const Descent *descent) {
    Procedure *procedure = descent->procedure;
    TRY(find_forces(descent, FINE_ANGLE, true));
    TRY(descent->engine->find_mismatch(procedure, &descent->map));
    double divergence, gradient_norm;
    TRY(read_totals(descent, &divergence, &gradient_norm));
    float value = (float)fmax(divergence, 0);
    void *output;
    TRY(procedure_output(procedure, TSNE_DIVERGENCE, DTYPE_FP32, &(Shape){0}, &output));
    return procedure_copy(procedure, output, &value, sizeof value);
}

Status tsne_fit(Procedure *procedure, const TsneEngine *engine) {
    procedure->compute = procedure->accumulate = PRECISION_FP32;
    Table table = table_of(procedure, 0);
    TRY(table_convert(procedure, &table, typing_result_type(table.dtype)));
    TRY(table_check_finite(procedure, &table, false));
    Descent descent = {procedure, engine, .most_steps = node_int(procedure->node, "max_iter")};
    TRY(tsne_map_create(procedure, &table, &descent.map));
    TRY(engine->relate(procedure, &table, &descent.map));
    TRY(descend(&descent));
    TRY(output_divergence(&descent));
    return tsne_map_output(procedure, &descent.map);
}
