/* The table of flags, which gives the parser, the variables' names and the help. */
#pragma once

#include <stddef.h>

typedef enum FlagKind {
    FLAG_TEXT,
    FLAG_SECRET,     /* is copied, and overwritten where it was */
    FLAG_LIST,       /* may be repeated */
    FLAG_CHOICE,     /* the place of a word in the operand, like "text|json" */
    FLAG_SIZE,       /* size_t */
    FLAG_COUNT,      /* int */
    FLAG_WIDE_COUNT, /* size_t */
    FLAG_SECONDS,    /* double, from 0 */
    FLAG_SWITCH,
    FLAG_ACTION, /* a switch that has no variable */
} FlagKind;

typedef struct Flag {
    const char *name;
    const char *operand;
    FlagKind kind;
    size_t offset; /* in Settings */
    const char *help;
    int most;            /* of a count, or of seconds */
    const char *heading; /* of the group in the help that it begins */
} Flag;

enum { FLAGS_MAX = 64 };

extern const Flag flags[];
extern const int flag_count;
