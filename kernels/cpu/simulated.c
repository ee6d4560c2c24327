/* The CPU back end's test mode, which has a GPU's manners. A stream is a list of commands that run
 * only when a mark after them is awaited; a capture is such a list, addresses and all. So a missing
 * wait, a stale address or a wait inside a capture fails here as it would on a GPU. */
#include <stdlib.h>
#include <string.h>

#include "kernels/core/candidate.h"
#include "kernels/core/util.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/processor.h"

enum { POISON = 0xFF }; /* NaN in every floating type, and -1 as an index */

typedef enum CommandKind {
    COMMAND_COPY,
    COMMAND_LAUNCH,
    COMMAND_TURN,
    COMMAND_MARK,
    COMMAND_REPLAY
} CommandKind;

typedef struct Command {
    struct Command *next;
    CommandKind kind;
    void *target;
    const void *source;
    size_t bytes;
    int64_t *began_ns, *stamp; /* of a copy that is a carry */
    int mark;
    const Replay *replay;
    const Kernel *kernel;
    const Candidate *candidate; /* the kernel's, for comparing once its plan may have gone */
    Launch launch;
    void *addresses[]; /* the launch's inputs, then its outputs */
} Command;

struct Replay {
    Command *first;
    Command *last;
};

typedef struct SimulatedStream {
    Stream base;
    Replay pending;
    Replay capture;
    bool capturing;
    bool capture_broken;
    int64_t carry_began_ns;
    int64_t marks[STREAM_MARKS];
    int pending_marks[STREAM_MARKS];
} SimulatedStream;

/* As in CUDA's thread-local mode, some calls are illegal on a thread that is capturing. */
static _Thread_local SimulatedStream *capturing_stream;

static Status refuse_during_capture(const char *call, Error *error) {
    if (!capturing_stream)
        return STATUS_OK;
    capturing_stream->capture_broken = true;
    return FAIL(error, STATUS_INTERNAL, "%s is not allowed during a capture", call);
}

static void *allocate(Device *device, MemoryKind kind, size_t bytes) {
    Error ignored;
    if (refuse_during_capture("allocating", &ignored) != STATUS_OK)
        return NULL;
    void *data = processor_allocate(device, kind, bytes);
    return data ? memset(data, POISON, bytes) : NULL;
}

static void release(Device *device, MemoryKind kind, void *data, size_t bytes) {
    (void)device, (void)kind;
    Error ignored;
    refuse_during_capture("freeing", &ignored);
    memset(data, POISON, bytes);
    __asm__ volatile("" : : "r"(data) : "memory"); /* or the compiler drops a store before free */
    free(data);
}

static Command *take_first(Replay *list) {
    Command *command = list->first;
    list->first = command->next;
    return command;
}

static void clear(Replay *list) {
    while (list->first)
        free(take_first(list));
}

static Status stream_create(Device *device, StreamPriority priority, Stream **stream,
                            Error *error) {
    (void)priority;
    SimulatedStream *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_NO_MEMORY(error);
    created->base.device = device;
    *stream = &created->base;
    return STATUS_OK;
}

static void stream_destroy(Stream *stream) {
    clear(&((SimulatedStream *)stream)->pending);
    free(stream);
}

/* Appends a copy of `model`, with room for addresses, to the stream or to its capture. */
static Command *enqueue(Stream *base, Command model, int address_count) {
    SimulatedStream *stream = (SimulatedStream *)base;
    Replay *list = stream->capturing ? &stream->capture : &stream->pending;
    Command *command = malloc(sizeof *command + (size_t)address_count * sizeof(void *));
    if (!command)
        return NULL;
    *command = model;
    *(list->first ? &list->last->next : &list->first) = command;
    list->last = command;
    return command;
}

static Status copy(Stream *stream, void *target, const void *source, size_t bytes, Error *error) {
    Command model = {.kind = COMMAND_COPY, .target = target, .source = source, .bytes = bytes};
    return bytes == 0 || enqueue(stream, model, 0) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static Status carry(Stream *stream, void *target, const void *source, size_t bytes, int64_t *stamp,
                    Error *error) {
    if (((uintptr_t)target | (uintptr_t)source | bytes) % 16 != 0)
        return FAIL(error, STATUS_INTERNAL, "a carry is not aligned");
    Command model = {.kind = COMMAND_COPY, .target = target, .source = source, .bytes = bytes};
    model.began_ns = &((SimulatedStream *)stream)->carry_began_ns;
    model.stamp = stamp;
    return enqueue(stream, model, 0) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static Status launch(const Kernel *kernel, const Launch *arguments, Error *error) {
    int inputs = kernel->node->input_count;
    int outputs = kernel->node->output_count;
    Command model = {.kind = COMMAND_LAUNCH,
                     .kernel = kernel,
                     .candidate = kernel->candidate,
                     .launch = *arguments};
    Command *command = enqueue(arguments->stream, model, inputs + outputs);
    if (!command)
        return FAIL_NO_MEMORY(error);
    memcpy(command->addresses, arguments->inputs, (size_t)inputs * sizeof(void *));
    memcpy(command->addresses + inputs, arguments->outputs, (size_t)outputs * sizeof(void *));
    command->launch.inputs = (const void *const *)command->addresses;
    command->launch.outputs = command->addresses + inputs;
    return STATUS_OK;
}

static Status turn(Stream *stream, Turn *state, int64_t piece_count, Error *error) {
    (void)piece_count;
    Command model = {.kind = COMMAND_TURN, .target = state};
    return enqueue(stream, model, 0) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static Status run_work(const Command *command, Error *error) {
    if (command->kind == COMMAND_LAUNCH)
        return command->kernel->candidate->launch(command->kernel, &command->launch, error);
    if (command->kind == COMMAND_TURN)
        processor_turn(command->target);
    else
        memcpy(command->target, command->source, command->bytes);
    if (command->stamp)
        *command->stamp = (clock_ns() - *command->began_ns) | 1;
    else if (command->began_ns)
        *command->began_ns = clock_ns();
    return STATUS_OK;
}

static Status run_command(SimulatedStream *stream, const Command *command, Error *error) {
    if (command->kind == COMMAND_MARK) {
        stream->marks[command->mark] = clock_ns();
        stream->pending_marks[command->mark]--;
        return STATUS_OK;
    }
    if (command->kind != COMMAND_REPLAY)
        return run_work(command, error);
    for (const Command *step = command->replay->first; step; step = step->next)
        TRY(run_work(step, error));
    return STATUS_OK;
}

/* Runs commands while `count` is above zero. After a failure, only the marks. */
static Status run_while(SimulatedStream *stream, const int *count, Error *error) {
    Status status = STATUS_OK;
    while (stream->pending.first && *count > 0) {
        Command *command = take_first(&stream->pending);
        if (status == STATUS_OK || command->kind == COMMAND_MARK) {
            Status ran = run_command(stream, command, error);
            status = status == STATUS_OK ? ran : status;
        }
        free(command);
    }
    return status;
}

static Status mark(Stream *base, int which, Error *error) {
    SimulatedStream *stream = (SimulatedStream *)base;
    TRY(refuse_during_capture("a mark", error));
    if (enqueue(base, (Command){.kind = COMMAND_MARK, .mark = which}, 0)) {
        stream->pending_marks[which]++;
        return STATUS_OK;
    }
    /* A GPU's mark needs no memory, and callers count on it to wait after a failure. */
    Status status = run_while(stream, &(int){1}, error);
    stream->marks[which] = clock_ns();
    return status;
}

static Status wait(Stream *base, int which, Error *error) {
    SimulatedStream *stream = (SimulatedStream *)base;
    TRY(refuse_during_capture("waiting", error));
    return run_while(stream, &stream->pending_marks[which], error);
}

static Status await_stamp(Stream *stream, const int64_t *stamp, Error *error) {
    if (*stamp != 0)
        return FAIL(error, STATUS_INTERNAL, "a stamp was not cleared before its run");
    TRY(stream_finish(stream, error));
    return *stamp != 0 ? STATUS_OK : FAIL(error, STATUS_INTERNAL, "a stamp never came");
}

static int64_t elapsed_ns(Stream *base, int from_mark, int to_mark) {
    const SimulatedStream *stream = (SimulatedStream *)base;
    if (stream->pending_marks[from_mark] > 0 || stream->pending_marks[to_mark] > 0)
        return -1;
    return stream->marks[to_mark] - stream->marks[from_mark];
}

static Status capture_begin(Stream *base, Error *error) {
    TRY(refuse_during_capture("another capture", error));
    capturing_stream = (SimulatedStream *)base;
    capturing_stream->capturing = true;
    capturing_stream->capture_broken = false;
    return STATUS_OK;
}

static void replay_destroy(Replay *replay) {
    if (replay)
        clear(replay);
    free(replay);
}

/* A graph can be updated only if its commands are the same but for their addresses and sizes. */
static bool same_commands(const Replay *first, const Replay *second) {
    const Command *a = first->first;
    const Command *b = second->first;
    for (; a && b; a = a->next, b = b->next)
        if (a->kind != b->kind || a->candidate != b->candidate)
            return false;
    return !a && !b;
}

static Status capture_end(Stream *base, Replay **replay, bool *updated, Error *error) {
    SimulatedStream *stream = (SimulatedStream *)base;
    stream->capturing = false;
    capturing_stream = NULL;
    *updated = *replay && same_commands(*replay, &stream->capture);
    replay_destroy(*replay);
    *replay = stream->capture_broken ? NULL : malloc(sizeof **replay);
    if (!*replay) {
        clear(&stream->capture);
        return FAIL(error, STATUS_INTERNAL, "the capture was broken");
    }
    **replay = stream->capture;
    stream->capture = (Replay){0};
    return STATUS_OK;
}

static Status replay(Stream *stream, Replay *captured, Error *error) {
    TRY(refuse_during_capture("a replay", error));
    Command model = {.kind = COMMAND_REPLAY, .replay = captured};
    return enqueue(stream, model, 0) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static const Backend backend = {
    .close = processor_close,
    .versions = processor_versions,
    .allocate = allocate,
    .release = release,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .copy = copy,
    .launch = launch,
    .turn = turn,
    .mark = mark,
    .wait = wait,
    .elapsed_ns = elapsed_ns,
    .capture_begin = capture_begin,
    .capture_end = capture_end,
    .carry = carry,
    .await_stamp = await_stamp,
    .replay = replay,
    .replay_destroy = replay_destroy,
};

Status cpu_open_simulated(const DeviceSettings *settings, Device **device, Error *error) {
    return processor_open(&backend, "cpu-sim", settings, device, error);
}
