/* Text files that the assembler puts into the program. mk/console.mk rebuilds what holds them. */
#pragma once

#include <string.h>

/* Defines `symbol` to hold each file's name and text in turn, each followed by a NUL, and then an
 * empty name. `names` has spaces between them. */
#define EMBED(symbol, folder, names)               \
    __asm__(".pushsection .rodata\n" #symbol ":\n" \
            ".irp name, " names "\n"               \
            ".asciz \"\\name\"\n"                  \
            ".incbin \"" folder "/\\name\"\n"      \
            ".byte 0\n"                            \
            ".endr\n"                              \
            ".byte 0\n"                            \
            ".popsection");                        \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

/* The text of the file so named, or NULL. */
static inline const char *embed_find(const char *files, const char *name) {
    while (*files) {
        const char *text = files + strlen(files) + 1;
        if (strcmp(files, name) == 0)
            return text;
        files = text + strlen(text) + 1;
    }
    return NULL;
}
