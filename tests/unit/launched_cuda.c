#include "tests/unit/launched_cuda.h"

#include <cudaTypedefs.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/context.h"
#include "scheduler/passes/plan.h"
#include "tests/unit/test.h"

/* The runtime cannot describe kernels that libraries load, and the tests never link libcuda. */
static void *driver_function(const char *name) {
    const unsigned first_with_names = 12030;
    void *function = NULL;
    cudaGetDriverEntryPointByVersion(name, &function, first_with_names, cudaEnableDefault, NULL);
    REQUIRE(function);
    return function;
}

static Status add_kernel(cudaGraphNode_t node, Launched *launched, Error *error) {
    PFN_cuGraphKernelNodeGetParams_v12000 describe = driver_function("cuGraphKernelNodeGetParams");
    PFN_cuFuncGetName_v12030 name_function = driver_function("cuFuncGetName");
    PFN_cuKernelGetName_v12030 name_kernel = driver_function("cuKernelGetName");
    CUDA_KERNEL_NODE_PARAMS_v2 parameters = {0};
    const char *name = NULL;
    CUresult result = describe(node, &parameters);
    if (result == CUDA_SUCCESS && parameters.func)
        result = name_function(&name, parameters.func);
    if (!name && parameters.kern)
        result = name_kernel(&name, parameters.kern);
    if (!name)
        return FAIL(error, STATUS_INTERNAL, "the driver named no kernel (result %d)", (int)result);
    launched->count++;
    if (!strstr(text_string(&launched->names), name))
        text_printf(&launched->names, "%s\n", name);
    return STATUS_OK;
}

static Status add_node(cudaGraphNode_t node, Launched *launched, Error *error) {
    enum cudaGraphNodeType type;
    TRY(cuda_check(test_gpu(), cudaGraphNodeGetType(node, &type), "reading a node's type", error));
    return type == cudaGraphNodeTypeKernel ? add_kernel(node, launched, error) : STATUS_OK;
}

static Status add_graph(cudaGraph_t graph, Launched *launched, Error *error) {
    size_t count = 0;
    TRY(cuda_check(test_gpu(), cudaGraphGetNodes(graph, NULL, &count), "counting nodes", error));
    cudaGraphNode_t *nodes = calloc(count + 1, sizeof(cudaGraphNode_t));
    REQUIRE(nodes);
    Status status =
        cuda_check(test_gpu(), cudaGraphGetNodes(graph, nodes, &count), "listing nodes", error);
    for (size_t i = 0; i < count && status == STATUS_OK; i++)
        status = add_node(nodes[i], launched, error);
    free(nodes);
    return status;
}

/* A plain run comes first, as in the server, so that libraries load their code uncaptured. */
static Status capture(Plan *plan, char *arena, Launched *launched, Error *error) {
    Device *device = plan->device;
    Stream *stream = device->transfer_stream;
    cudaStream_t handle = cuda_stream(stream)->handle;
    PlanMemory memory = {.arena = arena + DEVICE_ALIGNMENT, .fault = (Fault *)arena};
    cudaError_t result = cudaMemsetAsync(arena, 0, DEVICE_ALIGNMENT + plan->arena_bytes, handle);
    TRY(cuda_check(device, result, "clearing the arena", error));
    TRY(plan_launch(plan, 0, plan->step_count, stream, &memory, error));
    TRY(stream_finish(stream, error));

    TRY(device->backend->capture_begin(stream, error));
    Status status = plan_launch(plan, 0, plan->step_count, stream, &memory, error);
    cudaGraph_t graph = NULL;
    result = cudaStreamEndCapture(handle, &graph);
    if (status == STATUS_OK)
        status = cuda_check(device, result, "ending a capture", error);
    if (status == STATUS_OK)
        status = add_graph(graph, launched, error);
    if (graph)
        cudaGraphDestroy(graph);
    return status;
}

static Status record_plan(Plan *plan, Launched *launched, Error *error) {
    Buffer *arena;
    TRY(device_allocate(plan->device, DEVICE_ALIGNMENT + plan->arena_bytes, &arena, error));
    Status status = capture(plan, buffer_data(arena), launched, error);
    buffer_release(arena);
    return status;
}

Status launched_record(TestGraph *test, Launched *launched) {
    Plan *plan = NULL;
    TRY(test_graph_plan(test, test_gpu(), &plan));
    Status status = record_plan(plan, launched, &test->error);
    plan_destroy(plan);
    return status;
}
