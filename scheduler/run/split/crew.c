/* A procedure on all of a split's devices. The driver's thread steers the first, and a thread of
 * its own each of the others. They meet as a Team (kernels/core/team.h). */
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/split/proof.h"
#include "scheduler/run/split/split.h"

#define PORT(index) (1U << (index))

/* The procedures that work as members of a team. */
typedef struct Sharing {
    const char *op;
    unsigned inputs, outputs; /* the ports that have rows */
    bool needs_tall;          /* it factors a table with more columns than rows on one device */
    bool starts_whole;        /* without its second input, the first device needs all the rows */
} Sharing;

static const Sharing SHARINGS[] = {
    {"KMeansFit", PORT(0), PORT(1), .starts_whole = true},
    {"LinearRegressionFit", PORT(0) | PORT(1), .needs_tall = true},
    {"PCAFit", PORT(0), .needs_tall = true},
    {"RandomForestFit"}, /* it shares out its trees, each of which draws from all the rows */
    {"ForestPredict", PORT(0), PORT(0) | PORT(1)},
};

enum { MOST_PORTS = 8 };

typedef struct Hand {
    struct Crew *crew;
    Member member;
    Datum inputs[MOST_PORTS], outputs[MOST_PORTS];
    Error error;
    pthread_t thread;
    bool has_thread;
} Hand;

typedef struct Crew {
    Run *run;
    const Node *node;
    const Sharing *sharing;
    Datum *inputs;
    const bool *keep;
    Team team;
    Hand *hands;
} Crew;

static Status sum(void *run, const Summand *summand, Error *error) {
    return split_sum(run, summand, 1, error);
}

static void *work(void *argument) {
    Hand *hand = argument;
    Crew *crew = hand->crew;
    int rank = hand->member.rank;
    Seat seat = {crew->run->split->group.devices[rank], &hand->error, &hand->member, hand->inputs};
    if (conduct_seated(crew->run, &seat, crew->node, crew->inputs, crew->keep, hand->outputs))
        team_abandon(&crew->team, rank);
    return NULL;
}

/* A stored tensor is copied to each device, unless it would crowd one. Then the host cuts it. */
static Status prepare_input(Crew *crew, int port, bool has_rows) {
    Datum *input = &crew->inputs[port];
    bool fits = !input->spread || (has_rows && rows_equal(input->spread->rows, ROWS_FIRST));
    bool crowds =
        has_rows && input->stored && input->tensor.bytes > run_device(crew->run)->memory_limit / 4;
    return fits && !crowds ? STATUS_OK : datum_bring_to_host(input, &crew->run->job->error);
}

static Status deal_input(Crew *crew, int port) {
    const Split *split = crew->run->split;
    const Datum *input = &crew->inputs[port];
    bool has_rows = crew->sharing->inputs & PORT(port);
    bool first_needs_all = port == 0 && crew->sharing->starts_whole && !crew->node->inputs[1];
    TRY(prepare_input(crew, port, has_rows && !(first_needs_all && input->spread)));
    for (int i = 0; i < split->group.count; i++) {
        Datum *own = &crew->hands[i].inputs[port];
        if (input->spread)
            *own = datum_retain(&input->spread->parts[i]);
        else if (has_rows && !input->stored && !(i == 0 && first_needs_all))
            own->tensor = rows_view(&input->tensor, ROWS_FIRST, split_share(split, i));
        else
            *own = datum_retain(input);
    }
    return STATUS_OK;
}

static Status run_hands(Crew *crew) {
    int count = crew->team.count;
    for (int i = 1; i < count; i++) {
        Hand *hand = &crew->hands[i];
        hand->has_thread = pthread_create(&hand->thread, NULL, work, hand) == 0;
        if (hand->has_thread)
            continue;
        error_format(&hand->error, STATUS_UNAVAILABLE,
                     "cannot start a thread; raise the process limit");
        team_abandon(&crew->team, i);
    }
    work(&crew->hands[0]);
    for (int i = 1; i < count; i++)
        if (crew->hands[i].has_thread)
            pthread_join(crew->hands[i].thread, NULL);
    if (!crew->team.is_abandoned)
        return STATUS_OK;
    crew->run->job->error = crew->hands[crew->team.quitter].error;
    return crew->run->job->error.status;
}

static Status collect_output(Crew *crew, int port, Datum *output) {
    if (!(crew->sharing->outputs & PORT(port))) {
        *output = datum_retain(&crew->hands[0].outputs[port]);
        return STATUS_OK;
    }
    TRY(datum_create_spread(output, ROWS_FIRST, crew->team.count, &crew->run->job->error));
    for (int i = 0; i < crew->team.count; i++)
        output->spread->parts[i] = datum_retain(&crew->hands[i].outputs[port]);
    datum_describe_spread(output);
    return STATUS_OK;
}

static Status run_crew(Crew *crew, Datum *outputs) {
    const Node *node = crew->node;
    const Sharing *sharing = crew->sharing;
    for (int i = 0; i < crew->team.count; i++) {
        Share share = split_share(crew->run->split, i);
        share = share_scaled(share, crew->inputs[0].tensor.shape.dims[0]);
        crew->hands[i] = (Hand){
            crew, {&crew->team, i, sharing->inputs, sharing->outputs, share.first, share.count}};
    }
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            TRY(deal_input(crew, i));
    TRY(run_hands(crew));
    crew->run->split->has_shared_rows |= sharing->inputs != 0;
    crew->run->split->has_shared_trees |= sharing->inputs == 0;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            TRY(collect_output(crew, i, &outputs[i]));
    return STATUS_OK;
}

/* A table of the wrong shape is left to one device, which says what is wrong with it. */
static bool can_share(const Crew *crew) {
    const Shape *x = &crew->inputs[0].tensor.shape;
    if (x->rank != 2 || x->dims[0] == 0 || x->dims[0] % crew->run->split->rows != 0)
        return false;
    for (int i = 0; i < crew->node->input_count; i++) {
        const Tensor *input = &crew->inputs[i].tensor;
        bool fits = input->shape.rank > 0 && input->shape.dims[0] == x->dims[0];
        if (crew->sharing->inputs & PORT(i) && (!fits || input->dtype == DTYPE_BYTES))
            return false;
    }
    return !crew->sharing->needs_tall || x->dims[0] >= x->dims[1];
}

static Status run_alone(Crew *crew, Datum *outputs) {
    for (int i = 0; i < crew->node->input_count; i++)
        TRY(prepare_input(crew, i, false));
    return conduct_run(crew->run, crew->node, crew->inputs, crew->keep, outputs);
}

Status crew_run(Run *run, const Node *node, Datum *inputs, const bool *keep, Datum *outputs) {
    Crew crew = {run, node, NULL, inputs, keep};
    for (int i = 0; i < COUNT_OF(SHARINGS); i++)
        if (strcmp(SHARINGS[i].op, node->op->name) == 0)
            crew.sharing = &SHARINGS[i];
    if (!crew.sharing)
        return proof_refuse(&run->job->error, "the rows are not independent: this node needs all "
                                              "of them at once, and has no statistics to sum");
    if (!can_share(&crew))
        return run_alone(&crew, outputs);
    int count = run->split->group.count;
    Region region = {0};
    crew.hands = REGION_NEW(&region, Hand, count);
    if (!crew.hands)
        return FAIL_NO_MEMORY(&run->job->error);
    team_init(&crew.team, count, sum, run);
    Status status = run_crew(&crew, outputs);
    team_destroy(&crew.team);
    for (int i = 0; i < count; i++) {
        datum_release_all(crew.hands[i].inputs, MOST_PORTS);
        datum_release_all(crew.hands[i].outputs, MOST_PORTS);
    }
    region_destroy(&region);
    return status;
}
