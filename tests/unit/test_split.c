/* Several devices: where jobs go, and the sums over them. */
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/cuda/ring.h"
#include "scheduler/run/split/collective.h"
#include "tests/unit/rig.h"
#include "tests/unit/run_graph.h"
#include "tests/unit/test.h"

static void open_two(Rig *rig) {
    Error error;
    DeviceSettings device = {getenv("TEST_KERNEL_CACHE")};
    const char *names = test_gpu() ? "cuda:0,cuda:0" : "cpu-sim,cpu-sim";
    REQUIRE_OK(devices_open(names, &device, &rig->devices, &error), error);
    REQUIRE_OK(store_open(test_directory(), &rig->store, &error), error);
    SchedulerSettings settings = {rig->devices.devices, rig->devices.count, rig->store};
    REQUIRE_OK(scheduler_create(&settings, &rig->scheduler, &error), error);
}

/* The sum of 1, 2, 3 and 4, times @scale. */
static Job *draft_total(Draft *draft, Rig *rig) {
    static const float numbers[] = {1, 2, 3, 4};
    Builder *b = draft_begin(draft);
    const Value *x = draft_input(draft, DTYPE_FP32, SHAPE(4), numbers);
    const Value *scaled = BUILD(b, "Mul", x, draft_stored(draft, rig, "scale"));
    return draft_finish(draft, BUILD(b, "ReduceSum", scaled));
}

static void split_over_both(Job *job) {
    job->parameters.device = 0;
    job->parameters.device_count = 2;
    job->parameters.devices[1] = 1;
}

static int device_of_a_job(Rig *rig) {
    Draft draft;
    Job *job = draft_total(&draft, rig);
    REQUIRE_OK(scheduler_run(rig->scheduler, job), job->error);
    CU_ASSERT_EQUAL(draft_result(&draft, 0), 20);
    int device = job->placement.devices[0];
    job_destroy(job);
    return device;
}

TEST(scheduler, a_broken_device_gets_no_work) {
    Rig rig;
    open_two(&rig);
    rig_store(&rig, "scale", SHAPE(1), (float[]){2});
    CU_ASSERT_EQUAL(device_of_a_job(&rig), 0);
    atomic_store(&rig.devices.devices[0]->broken, true);
    CU_ASSERT_EQUAL(device_of_a_job(&rig), 1);

    Draft draft;
    Job *job = draft_total(&draft, &rig);
    split_over_both(job);
    CU_ASSERT_EQUAL(scheduler_run(rig.scheduler, job), STATUS_UNAVAILABLE);
    job_destroy(job);
    atomic_store(&rig.devices.devices[0]->broken, false);
    rig_close(&rig);
}

TEST(scheduler, split_jobs_run_side_by_side) {
    enum { JOBS = 8 };
    Rig rig;
    open_two(&rig);
    rig_store(&rig, "scale", SHAPE(1), (float[]){2});
    Draft drafts[JOBS];
    for (int i = 0; i < JOBS; i++) {
        split_over_both(draft_total(&drafts[i], &rig));
        draft_submit(&drafts[i], &rig);
    }
    for (int i = 0; i < JOBS; i++) {
        REQUIRE_OK(draft_wait(&drafts[i]), drafts[i].job->error);
        CU_ASSERT_EQUAL(draft_result(&drafts[i], 0), 20);
        CU_ASSERT_EQUAL(drafts[i].job->placement.sums, 1);
        job_destroy(drafts[i].job);
    }
    rig_close(&rig);
}

/* Element i of rank r's term is (r + 1) (i % PERIOD - 3), so every type sums it exactly. */
enum { PERIOD = 1000 };

static void upload_term(Device *device, int rank, const Tensor *room, Buffer **buffer) {
    Error error;
    for (int64_t i = 0; i < shape_count(&room->shape); i++)
        dtype_store(room->dtype, room->data, i, (double)((rank + 1) * (i % PERIOD - 3)));
    REQUIRE_OK(device_allocate(device, room->bytes + 1, buffer, &error), error);
    REQUIRE_OK(device_transfer(device, buffer_data(*buffer), room->data, room->bytes, &error),
               error);
}

static void check_sum(Collective *collective, const Group *group, DType dtype, int64_t count,
                      const char *expected_method) {
    Error error;
    Tensor room;
    REQUIRE_OK(tensor_create(dtype, &SHAPE(count), &room, &error), error);
    Buffer *buffers[DEVICES_MAX];
    Summand summand = {dtype, count};
    for (int i = 0; i < group->count; i++) {
        upload_term(group->devices[i], i, &room, &buffers[i]);
        summand.terms[i] = buffer_data(buffers[i]);
    }
    const char *method = "";
    REQUIRE_OK(collective_sum(collective, group, &summand, 1, &method, &error), error);
    CU_ASSERT_STRING_EQUAL(method, expected_method);
    int64_t factor = group->count * (group->count + 1) / 2, wrong = 0;
    for (int i = 0; i < group->count; i++) {
        memset(room.data, 0, room.bytes);
        REQUIRE_OK(
            device_transfer(group->devices[i], room.data, summand.terms[i], room.bytes, &error),
            error);
        for (int64_t at = 0; at < count; at++)
            wrong += dtype_load(dtype, room.data, at) != (double)(factor * (at % PERIOD - 3));
        buffer_release(buffers[i]);
    }
    CU_ASSERT_EQUAL(wrong, 0);
    tensor_release(&room);
}

static void check_sums(const char *names, const char *method) {
    static const DType types[] = {DTYPE_FP32, DTYPE_FP64, DTYPE_INT32, DTYPE_INT64};
    enum { MORE_THAN_A_CHUNK = 600001 };
    Error error;
    DeviceList list;
    REQUIRE_OK(devices_open(names, &(DeviceSettings){0}, &list, &error), error);
    Group group = {list.count};
    for (int i = 0; i < list.count; i++)
        group.devices[i] = list.devices[i];
    Collective *collective = collective_create();
    REQUIRE(collective);
    for (int i = 0; i < COUNT_OF(types); i++)
        for (int64_t count = 0; count < PERIOD; count = 9 * count + 1)
            check_sum(collective, &group, types[i], count, method);
    check_sum(collective, &group, DTYPE_FP64, MORE_THAN_A_CHUNK, method);
    collective_destroy(collective);
    devices_close(&list);
}

TEST(collective, sums_by_copies_where_a_device_repeats) {
    check_sums(test_gpu() ? "cuda:0,cuda:0,cuda:0" : "cpu,cpu-sim,cpu", SUMMED_BY_COPIES);
}

/* With one GPU that is one rank, which still loads the library, joins, sums and closes. */
TEST(collective, sums_by_nccl_over_every_gpu) {
    if (!test_gpu() || !RING_IS_BUILT) {
        test_skip("it needs a GPU, and a build with NCCL's headers");
        return;
    }
    check_sums("auto", SUMMED_BY_NCCL);
}
