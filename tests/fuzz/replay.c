/* `fuzz_replay FUZZER FILE...` runs a target on files, with no need of clang. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

static void replay(FuzzTarget target, const char *path) {
    puts(path);
    FILE *file = fopen(path, "rbe");
    PROMISE(file);
    Text content = {0};
    char piece[4096];
    for (size_t length; (length = fread(piece, 1, sizeof piece, file)) > 0;)
        text_append(&content, piece, length);
    PROMISE(!ferror(file) && !content.failed);
    fclose(file);
    fuzz_run(target, content.data, content.length);
    text_destroy(&content);
}

int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    FuzzTarget target = fuzz_find(arguments[1]);
    for (int i = 2; i < count; i++)
        replay(target, arguments[i]);
    printf("replayed %d files\n", count - 2);
    return EXIT_SUCCESS;
}
