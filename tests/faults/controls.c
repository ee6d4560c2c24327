#include "tests/faults/controls.h"

#include <execinfo.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

enum { PLACE_FRAMES = 6, PLACE_BITS = 1 << 24 };

static Controls unused;
Controls *controls = &unused;

__attribute__((constructor)) static void map_controls(void) {
    const char *path = getenv("TEST_CONTROLS");
    if (!path)
        return;
    int file = open(path, O_RDWR | O_CLOEXEC);
    controls = mmap(NULL, sizeof *controls, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (controls == MAP_FAILED) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    close(file);
}

/* A place is the innermost few calls that lead to an allocation. */
static bool is_first_visit(void) {
    static atomic_uchar visited[PLACE_BITS / 8];
    void *frames[PLACE_FRAMES + 3]; /* with this, allocation_fails and the wrapper */
    int count = backtrace(frames, PLACE_FRAMES + 3);
    size_t place = XXH3_64bits(frames, (size_t)count * sizeof *frames) % PLACE_BITS;
    unsigned char bit = 1 << place % 8;
    return !(atomic_fetch_or(&visited[place / 8], bit) & bit);
}

bool allocation_fails(void) {
    bool fails = controls->keeps_failing && controls->failures > 0;
    if (controls->countdown > 0 && atomic_fetch_sub(&controls->countdown, 1) == 1)
        fails = true;
    if (controls->wants_novel && is_first_visit()) {
        controls->wants_novel = false;
        fails = true;
    }
    if (fails)
        controls->failures++;
    return fails;
}
