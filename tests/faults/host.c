/* Host memory and threads that can be refused, and memory that comes littered. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/buffer.h"
#include "tests/faults/controls.h"

static void *littered(void *memory, size_t bytes) {
    return memory && controls->litter ? memset(memory, (int)controls->litter, bytes) : memory;
}

static void *refusal(void) {
    errno = ENOMEM;
    return NULL;
}

WRAP(void *, malloc, size_t bytes) {
    return allocation_fails() ? refusal() : littered(REAL(malloc)(bytes), bytes);
}

WRAP(void *, calloc, size_t count, size_t size) {
    return allocation_fails() ? refusal() : REAL(calloc)(count, size);
}

WRAP(void *, realloc, void *memory, size_t bytes) {
    return allocation_fails() ? refusal() : REAL(realloc)(memory, bytes);
}

WRAP(void *, reallocarray, void *memory, size_t count, size_t size) {
    return allocation_fails() ? refusal() : REAL(reallocarray)(memory, count, size);
}

WRAP(char *, strdup, const char *text) {
    return allocation_fails() ? refusal() : REAL(strdup)(text);
}

WRAP(char *, strndup, const char *text, size_t length) {
    return allocation_fails() ? refusal() : REAL(strndup)(text, length);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*body)(void *), void *argument) {
    return allocation_fails() ? EAGAIN : REAL(pthread_create)(thread, attributes, body, argument);
}

WRAP(Status, buffer_create, size_t bytes, Buffer **buffer, Error *error) {
    if (allocation_fails()) {
        *buffer = NULL;
        return FAIL_NO_MEMORY(error);
    }
    TRY(REAL(buffer_create)(bytes, buffer, error));
    littered(buffer_data(*buffer), bytes);
    return STATUS_OK;
}
