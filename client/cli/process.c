/* Signals, exits, and the things that are freed at the end. */
#include "client/cli/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/json.h"
#include "client/cli/options.h"
#include "client/cli/progress.h"
#include "client/cli/terminal.h"

typedef struct Owned {
    struct Owned *earlier;
    void *thing;
    void (*release)(void *);
} Owned;

static Owned *latest;
static const char *draft;
static volatile sig_atomic_t caught;

static void catch_signal(int number) {
    caught = number;
}

static void catch_unless_ignored(int number) {
    struct sigaction before, once = {.sa_handler = catch_signal, .sa_flags = SA_RESETHAND};
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(number, &once, NULL);
}

/* Else a socket would take its number, and get what is printed. Using the stand-in fails. */
static void fill_if_closed(int descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0)
        open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

void process_start(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        fill_if_closed(descriptor);
    catch_unless_ignored(SIGHUP);
    catch_unless_ignored(SIGINT);
    catch_unless_ignored(SIGTERM);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

bool process_is_interrupted(void) {
    return caught != 0;
}

static void tidy_up(void) {
    progress_clear();
    if (draft)
        unlink(draft);
    fflush(stdout);
}

void process_heed_interrupt(void) {
    if (!caught)
        return;
    tidy_up();
    raise(caught);
    _exit(128 + caught);
}

void process_set_draft(const char *path) {
    draft = path;
}

void process_flush(void) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    process_heed_interrupt();
    if (errno != EPIPE)
        quit(EXIT_UNWRITTEN, "cannot write to standard output: %s", strerror(errno));
    _exit(EXIT_UNWRITTEN); /* `head` has what it wanted, and a message would be noise */
}

int process_finish(ExitCode code) {
    progress_clear();
    process_flush();
    process_heed_interrupt();
    while (latest) {
        Owned *owned = latest;
        latest = owned->earlier;
        owned->release(owned->thing);
        free(owned);
    }
    return (int)code;
}

void quit_with(ExitCode code, const char *message, json_t *details, const char *hint) {
    process_heed_interrupt();
    tidy_up();
    if (option_is_set(OPTION_JSON)) {
        json_t *error = json_pack("{so si}", "error", json_of_text(message), "exit_code", code);
        json_object_update(error, details);
        json_print(stderr, error);
        fputc('\n', stderr);
    } else {
        say_to(stderr, STYLE_BAD, "tensorpost: ");
        say_to(stderr, STYLE_PLAIN, "%s\n", message);
        if (hint)
            say_to(stderr, STYLE_FAINT, "%s\n", hint);
    }
    _exit((int)code);
}

void quit(ExitCode code, const char *format, ...) {
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    quit_with(code, message, NULL, NULL);
}

void *own(void *thing, void (*release)(void *)) {
    Owned *owned = thing ? malloc(sizeof *owned) : NULL;
    if (!owned) {
        tidy_up();
        fputs("tensorpost: out of memory\n", stderr);
        _exit(EXIT_REFUSED);
    }
    *owned = (Owned){latest, thing, release};
    latest = owned;
    return thing;
}

static void release_json(void *json) {
    json_decref(json);
}

json_t *own_json(json_t *json) {
    return own(json, release_json);
}

static void release_result(void *result) {
    tp_result_destroy(result);
}

tp_result *own_result(tp_result *result) {
    return own(result, release_result);
}

static void release_request(void *request) {
    tp_request_destroy(request);
}

tp_request *own_request(tp_request *request) {
    return own(request, release_request);
}

char *own_text(Text *text) {
    if (!text->data && !text->failed)
        return allocate(1, 1);
    return own(text->failed ? NULL : text->data, free);
}

void *allocate(size_t count, size_t size) {
    return own(calloc(count ? count : 1, size), free);
}

char *printed(const char *format, ...) {
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return own_text(&text);
}
