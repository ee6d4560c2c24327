/* Asks cuDNN's heuristics for engines, takes the first that fits, and runs it. */
#include "kernels/cuda/cudnn_plan.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/log.h"
#include "kernels/core/util.h"
#include "kernels/cuda/context.h"

enum { CONFIGS_MAX = 128 };

struct CudnnPlan {
    Device *device;
    /* A descriptor may refer to those that it was made from, so they all live as long. */
    CudnnBuilder graph;
    CudnnBuilder offers; /* the configurations on offer */
    CudnnBuilder chosen;
    CudnnDescriptor execution;
};

typedef struct Search {
    const CudnnQuery *query;
    CudnnPlan *plan;
    CudnnEngine *engine;
    cudnnHandle_t handle;       /* NULL with no device */
    CudnnDescriptor properties; /* NULL with one */
    CudnnDescriptor graph;
    int offered, fitting;
    Error refusal; /* why the latest engine with the right notes was passed over */
} Search;

CudnnQuery cudnn_query(Device *device, const PlanOptions *options, DType dtype) {
    CudnnQuery query = {
        .device = device,
        .refused = CUDNN_NOTE(DOWN_CONVERT_INPUTS) | CUDNN_NOTE(REDUCED_PRECISION_REDUCTION),
        .workspace_limit = options->workspace_limit,
    };
    if (options->deterministic)
        query.refused |= CUDNN_NOTE(NONDETERMINISTIC);
    /* Tensor cores take FP32 as TF32. */
    if (dtype == DTYPE_FP32 && options->precision != PRECISION_TF32)
        query.refused |= CUDNN_NOTE(TENSOR_CORE);
    else if (dtype == DTYPE_FP32 && options->strict)
        query.required |= CUDNN_NOTE(TENSOR_CORE);
    return query;
}

/* Reads up to `what.count` values of an attribute. Returns how many it has, or 0 after an error. */
static int64_t get(CudnnBuilder *builder, CudnnDescriptor from, CudnnSetting what, void *values) {
    int64_t count = 0;
    if (builder->status != STATUS_OK)
        return 0;
    cudnnStatus_t result =
        cudnnBackendGetAttribute(from, what.attribute, what.type, what.count, &count, values);
    return cudnn_check(builder, result, "get", what.name) ? count : 0;
}

#define GET(builder, from, name, type, room, values) \
    get(builder, from, CUDNN_SET(name, type, room, NULL), values)

static CudnnEngine describe_engine(CudnnBuilder *builder, CudnnDescriptor config) {
    CudnnEngine engine = {0};
    CudnnDescriptor descriptor =
        cudnn_make(builder, CUDNN_BACKEND_ENGINE_DESCRIPTOR, "ENGINE", NULL);
    GET(builder, config, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &descriptor);
    GET(builder, descriptor, ENGINE_GLOBAL_INDEX, INT64, 1, &engine.index);
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT] = {0};
    int64_t count =
        GET(builder, descriptor, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, COUNT_OF(notes), notes);
    for (int i = 0; i < count && i < COUNT_OF(notes); i++)
        engine.notes |= 1U << notes[i];
    cudnnBackendBehaviorNote_t habits[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT] = {0};
    count = GET(builder, descriptor, ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE, COUNT_OF(habits), habits);
    for (int i = 0; i < count && i < COUNT_OF(habits); i++)
        engine.compiles |= habits[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    return engine;
}

/* The execution plan of a configuration that fits the query, else NULL. */
static CudnnDescriptor try_config(Search *search, CudnnDescriptor config) {
    CudnnBuilder *trial = &search->plan->chosen;
    cudnn_builder_destroy(trial);
    search->offered++;
    const CudnnQuery *query = search->query;
    CudnnEngine engine = describe_engine(trial, config);
    if ((engine.notes & query->refused) != 0 || (query->required & ~engine.notes) != 0)
        return NULL;
    if (engine.compiles && query->precompiled_only)
        return NULL;
    if (engine.compiles && search->fitting < query->skip) {
        search->fitting++; /* without the seconds that it would take to be sure */
        return NULL;
    }
    /* The handle is deprecated here, but it tells cuDNN which device the plan is for. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    CudnnDescriptor execution = CUDNN_MAKE(
        trial, EXECUTION_PLAN, CUDNN_SET_DESCRIPTOR(EXECUTION_PLAN_ENGINE_CONFIG, config),
        CUDNN_SET(EXECUTION_PLAN_HANDLE, HANDLE, search->handle != NULL, &search->handle),
        CUDNN_SET_DESCRIPTOR(EXECUTION_PLAN_DEVICEPROP, search->properties));
#pragma GCC diagnostic pop
    int64_t bytes = 0;
    GET(trial, execution, EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, &bytes);
    if (trial->status != STATUS_OK)
        return NULL;
    engine.workspace_bytes = (size_t)bytes;
    if (engine.workspace_bytes > query->workspace_limit) {
        error_format(trial->error, STATUS_UNSUPPORTED,
                     "one needs %zu bytes of workspace, above the workspace_limit of %zu",
                     engine.workspace_bytes, query->workspace_limit);
        return NULL;
    }
    *search->engine = engine;
    return search->fitting++ == query->skip ? execution : NULL;
}

/* Fills `configs` with those that the heuristics offer, best first. Returns how many. */
static int64_t ask_heuristics(const Search *search, CudnnBuilder *builder,
                              cudnnBackendHeurMode_t mode, CudnnDescriptor configs[CONFIGS_MAX]) {
    CudnnDescriptor heuristics = CUDNN_MAKE(
        builder, ENGINEHEUR, CUDNN_SET_DESCRIPTOR(ENGINEHEUR_OPERATION_GRAPH, search->graph),
        CUDNN_SET(ENGINEHEUR_MODE, HEUR_MODE, 1, &mode),
        CUDNN_SET_DESCRIPTOR(ENGINEHEUR_DEVICEPROP, search->properties));
    int64_t offered = GET(builder, heuristics, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 0, NULL);
    int64_t room = min_i64(offered, CONFIGS_MAX);
    if (room == 0)
        return 0;
    for (int i = 0; i < room; i++)
        configs[i] = cudnn_make(builder, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, "ENGINECFG", NULL);
    return min_i64(room,
                   GET(builder, heuristics, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, room, configs));
}

static void search_heuristics(Search *search, cudnnBackendHeurMode_t mode) {
    CudnnPlan *plan = search->plan;
    cudnn_builder_destroy(&plan->chosen);
    cudnn_builder_destroy(&plan->offers);
    CudnnDescriptor configs[CONFIGS_MAX] = {0};
    int64_t count = ask_heuristics(search, &plan->offers, mode, configs);
    for (int i = 0; i < count && plan->execution == NULL; i++)
        plan->execution = try_config(search, configs[i]);
    /* Another candidate will answer, so only the log can show that the library is at fault. */
    if (plan->offers.status == STATUS_INTERNAL)
        log_warning("%s", search->refusal.message);
}

/* Tries every engine with its default knobs. The heuristics leave out those that they think slow,
 * which may be the very kind that is required. */
static void search_by_number(Search *search) {
    CudnnPlan *plan = search->plan;
    int64_t count = 0;
    GET(&plan->graph, search->graph, OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, INT64, 1, &count);
    for (int64_t index = 0; index < count && plan->execution == NULL; index++) {
        cudnn_builder_destroy(&plan->chosen);
        cudnn_builder_destroy(&plan->offers);
        Error unfit; /* most engines are for other problems */
        plan->offers.error = &unfit;
        CudnnDescriptor engine = CUDNN_MAKE(
            &plan->offers, ENGINE, CUDNN_SET_DESCRIPTOR(ENGINE_OPERATION_GRAPH, search->graph),
            CUDNN_SET(ENGINE_GLOBAL_INDEX, INT64, 1, &index),
            CUDNN_SET_DESCRIPTOR(ENGINE_DEVICEPROP, search->properties));
        CudnnDescriptor config =
            CUDNN_MAKE(&plan->offers, ENGINECFG, CUDNN_SET_DESCRIPTOR(ENGINECFG_ENGINE, engine));
        plan->offers.error = NULL;
        if (config != NULL)
            plan->execution = try_config(search, config);
    }
}

static Status search_engines(Search *search) {
    CudnnPlan *plan = search->plan;
    CudnnBuilder *builder = &plan->graph;
    const char *description = search->query->description;
    if (plan->device == NULL)
        search->properties = CUDNN_MAKE(builder, DEVICEPROP,
                                        CUDNN_SET(DEVICEPROP_JSON_REPRESENTATION, CHAR,
                                                  (int64_t)strlen(description), description));
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    search->graph = CUDNN_MAKE(
        builder, OPERATIONGRAPH,
        CUDNN_SET(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, builder->operation_count,
                  builder->operations),
        CUDNN_SET(OPERATIONGRAPH_HANDLE, HANDLE, search->handle != NULL, &search->handle));
#pragma GCC diagnostic pop
    TRY(builder->status);

    plan->offers.error = plan->chosen.error = &search->refusal;
    search_heuristics(search, CUDNN_HEUR_MODE_A);
    bool goes_on = !search->query->favourites_only;
    if (plan->execution == NULL && goes_on)
        search_heuristics(search, CUDNN_HEUR_MODE_FALLBACK);
    if (plan->execution == NULL && goes_on && search->query->required != 0)
        search_by_number(search);
    if (plan->execution != NULL)
        return STATUS_OK;
    const char *reason = search->refusal.message;
    return FAIL(builder->error, STATUS_UNSUPPORTED,
                "cuDNN offers %d engines for this problem, and none fits the request%s%s",
                search->offered, reason[0] != '\0' ? ": " : "", reason);
}

/* Planning uses the device's one handle, and may load code. */
static Status search_on_device(Search *search, CudaDevice *device) {
    pthread_mutex_lock(&device->cudnn_lock);
    device_hold_captures(&device->base);
    search->handle = device->cudnn;
    Status status = search_engines(search);
    device_allow_captures(&device->base);
    pthread_mutex_unlock(&device->cudnn_lock);
    return status;
}

Status cudnn_plan_create(CudnnBuilder *builder, const CudnnQuery *query, CudnnPlan **plan,
                         CudnnEngine *engine) {
    CudnnPlan *made = calloc(1, sizeof *made);
    if (made == NULL) {
        cudnn_builder_destroy(builder);
        return FAIL_NO_MEMORY(builder->error);
    }
    made->device = query->device;
    made->graph = *builder;
    *builder = (CudnnBuilder){.error = builder->error};

    Search search = {query, made, engine};
    Status status = query->device == NULL ? search_engines(&search)
                                          : search_on_device(&search, cuda_device(query->device));
    made->graph.error = made->offers.error = made->chosen.error = NULL;
    if (status == STATUS_OK)
        *plan = made;
    else
        cudnn_plan_destroy(made);
    return status;
}

void cudnn_plan_destroy(void *plan) {
    CudnnPlan *doomed = plan;
    if (doomed == NULL)
        return;
    if (doomed->device != NULL)
        device_hold_captures(doomed->device); /* it may unload code */
    cudnn_builder_destroy(&doomed->chosen);
    cudnn_builder_destroy(&doomed->offers);
    cudnn_builder_destroy(&doomed->graph);
    if (doomed->device != NULL)
        device_allow_captures(doomed->device);
    free(doomed);
}

Status cudnn_plan_launch(const CudnnPlan *plan, const Launch *launch, const void *const *arguments,
                         Error *error) {
    int count = plan->graph.argument_count;
    int64_t ids[CUDNN_BUILDER_MAX_ARGUMENTS];
    for (int i = 0; i < count; i++)
        ids[i] = i + 1;
    CudnnBuilder builder = {.error = error};
    CudnnDescriptor pack = CUDNN_MAKE(
        &builder, VARIANT_PACK, CUDNN_SET(VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, arguments),
        CUDNN_SET(VARIANT_PACK_UNIQUE_IDS, INT64, count, ids),
        CUDNN_SET(VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &launch->workspace));
    if (pack != NULL) {
        cudnnHandle_t handle = cuda_stream(launch->stream)->cudnn;
        cudnn_check(&builder, cudnnBackendExecute(handle, plan->execution, pack), "execute",
                    "a plan");
    }
    Status status = builder.status;
    cudnn_builder_destroy(&builder);
    return status;
}
