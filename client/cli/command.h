/* The commands. One table feeds dispatch, --help and completion. */
#pragma once

#include "client/cli/options.h"
#include "client/cli/process.h"

/* What a command's arguments name. */
typedef enum Noun {
    NOUN_NONE,
    NOUN_TARGET,
    NOUN_OP,
    NOUN_TENSOR,
    NOUN_MODEL,
    NOUN_JOB,
    NOUN_PART
} Noun;

enum { ANY_NUMBER = 1 << 30 };

typedef struct Command {
    const char *name;
    const char *verb; /* the second word, or NULL; a name's first verb is its default */
    const char *usage;
    const char *summary;
    ExitCode (*run)(Words arguments);
    int least, most; /* arguments */
    unsigned option_sets;
    Noun noun;
    const char *more; /* lines for its --help, or NULL */
} Command;

/* It ends with a command whose name is NULL. */
extern const Command commands[];

/* Takes the command's one or two words off the front. NULL if they name none. */
const Command *command_find(Words *words);

/* Like "tensors put". */
const char *command_title(const Command *command);

void help_overview(void);
void help_command(const Command *command, bool with_other_verbs);

/* For the shells' scripts: prints what the last word could become. */
void complete(Words words);

ExitCode command_run(Words arguments);
ExitCode command_bench(Words arguments);
ExitCode command_ops(Words arguments);
ExitCode command_devices(Words arguments);
ExitCode command_doctor(Words arguments);
ExitCode tensors_list(Words arguments);
ExitCode tensors_put(Words arguments);
ExitCode tensors_get(Words arguments);
ExitCode tensors_delete(Words arguments);
ExitCode models_list(Words arguments);
ExitCode models_put(Words arguments);
ExitCode models_show(Words arguments);
ExitCode models_get(Words arguments);
ExitCode models_delete(Words arguments);
ExitCode models_calibrate(Words arguments);
ExitCode jobs_list(Words arguments);
ExitCode jobs_show(Words arguments);
ExitCode jobs_wait(Words arguments);
ExitCode jobs_cancel(Words arguments);
