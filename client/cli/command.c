/* The table of commands, and the help that is made from it. */
#include "client/cli/command.h"

#include <string.h>

#include "client/cli/terminal.h"

enum { SETS_OF_INPUTS = SET_TABLES | SET_PICTURES };

static const char RUN_HELP[] =
    "TARGET is an op, a stored model, a graph (.json) or a circuit (.qasm).\n"
    "An INPUT is a file (npy, safetensors, CSV, JSON, JPEG, PNG), FILE:KEY for one\n"
    "tensor or column of it, JSON like '[1, 2]', @stored, or - for standard input.\n"
    "It may also be a whole request, like {\"inputs\": {\"x\": [1, 2]}}.\n"
    "NAME=VALUE gives an input or an attribute by name.\n"
    "\n"
    "  tensorpost run softmax '[[1,2,3]]'\n"
    "  tensorpost run conv x.npy @net/weight pads=1 -o y.npy\n"
    "  tensorpost run kmeans_fit table.csv n_clusters=3 -o labels=labels.csv\n"
    "  tensorpost run resnet50 cat.jpg --normalize imagenet --top 5\n"
    "  tensorpost run bell.qasm shots=1000\n";

static const char BENCH_HELP[] =
    "It takes what `tensorpost run` does. With no TARGET, it sends 4 KiB through Relu.\n"
    "\n"
    "  tensorpost bench linear x.npy @weight --precision bf16 -c 1,16,256\n";

static const char PUT_HELP[] =
    "Each tensor of a .safetensors file becomes NAME/KEY, and a table's label NAME/y.\n"
    "\n"
    "  tensorpost tensors put net model.safetensors\n"
    "  tensorpost tensors put homes homes.csv --label price\n";

const Command commands[] = {
    {"run", NULL, "TARGET [INPUT...] [NAME=VALUE...]", "run an op, a model, a graph or a circuit",
     command_run, 1, ANY_NUMBER, SET_RESULTS | SET_RUN | SET_REQUEST | SETS_OF_INPUTS, NOUN_TARGET,
     RUN_HELP},
    {"ops", NULL, "[OP | WORD]", "list the ops, describe one, or search them", command_ops, 0, 1, 0,
     NOUN_OP},
    {"tensors", "list", "[PREFIX]", "list stored tensors", tensors_list, 0, 1, 0, NOUN_TENSOR},
    {"tensors", "put", "NAME INPUT", "store a file or a value", tensors_put, 2, 2, SETS_OF_INPUTS,
     NOUN_NONE, PUT_HELP},
    {"tensors", "get", "NAME...", "show tensors, or write them to files", tensors_get, 1,
     ANY_NUMBER, SET_RESULTS, NOUN_TENSOR},
    {"tensors", "delete", "NAME...", "delete tensors", tensors_delete, 1, ANY_NUMBER, SET_DELETE,
     NOUN_TENSOR},
    {"models", "list", "", "list stored models", models_list, 0, 0},
    {"models", "put", "NAME FILE", "store an ONNX file or a graph", models_put, 2, 2,
     SET_MODEL_PUT},
    {"models", "show", "NAME", "describe a model", models_show, 1, 1, 0, NOUN_MODEL},
    {"models", "get", "NAME -o FILE", "fetch a model's ONNX file", models_get, 1, 1, SET_EXPORT,
     NOUN_MODEL},
    {"models", "calibrate", "NAME INPUT...", "fix its int8 and fp8 scales from samples",
     models_calibrate, 2, ANY_NUMBER, SET_CALIBRATE | SETS_OF_INPUTS, NOUN_MODEL},
    {"models", "delete", "NAME...", "delete models", models_delete, 1, ANY_NUMBER, 0, NOUN_MODEL},
    {"jobs", "list", "", "list jobs", jobs_list, 0, 0},
    {"jobs", "show", "ID", "show how a job stands", jobs_show, 1, 1, 0, NOUN_JOB},
    {"jobs", "wait", "ID", "wait for a job's results", jobs_wait, 1, 1, SET_RESULTS, NOUN_JOB},
    {"jobs", "cancel", "ID...", "stop jobs, or forget those that have ended", jobs_cancel, 1,
     ANY_NUMBER, 0, NOUN_JOB},
    {"devices", NULL, "", "show the server's devices", command_devices, 0, 0},
    {"bench", NULL, "[TARGET [INPUT...]]", "measure latency and throughput", command_bench, 0,
     ANY_NUMBER, SET_BENCH | SET_REQUEST | SETS_OF_INPUTS, NOUN_TARGET, BENCH_HELP},
    {"doctor", NULL, "[host | server]", "explain what is wrong with this host or the server",
     command_doctor, 0, 1, SET_DOCTOR, NOUN_PART},
    {NULL},
};

/* What people type by habit. */
static const char *usual_verb(const char *verb) {
    if (strcmp(verb, "ls") == 0)
        return "list";
    return strcmp(verb, "rm") == 0 ? "delete" : verb;
}

/* "model" serves for "models". */
static bool is_named(const Command *command, const char *word) {
    size_t length = strlen(word);
    return strncmp(command->name, word, length) == 0 &&
           (!command->name[length] || strcmp(command->name + length, "s") == 0);
}

const Command *command_find(Words *words) {
    for (const Command *command = commands; words->count > 0 && command->name; command++) {
        int length = command->verb && words->count > 1 ? 2 : 1;
        if (is_named(command, words->items[0]) &&
            (length == 1 || strcmp(command->verb, usual_verb(words->items[1])) == 0)) {
            *words = (Words){words->count - length, words->items + length};
            return command;
        }
    }
    return NULL;
}

const char *command_title(const Command *command) {
    return command->verb ? printed("%s %s", command->name, command->verb) : command->name;
}

static void print_heading(const char *heading) {
    SAY("\n");
    say_to(stdout, STYLE_STRONG, "%s\n", heading);
}

static void print_options(const char *heading, unsigned sets) {
    Grid grid = {.columns = 2, .indent = "  "};
    for (const Option *option = options; option < options + OPTION_COUNT; option++) {
        if (!(option->sets & sets))
            continue;
        grid_add(&grid, "%s--%s %s", option->letter ? printed("-%c, ", option->letter) : "    ",
                 option->name, option->value ? option->value : "");
        grid_add(&grid, "%s%s%s", option->help, option->choices ? ": " : "",
                 option->choices ? option->choices : "");
    }
    if (grid.count > 0)
        print_heading(heading);
    grid_print(&grid);
}

/* Those of that name, or all for NULL. */
static void print_commands(const char *name) {
    print_heading("Commands");
    Grid grid = {.columns = 2, .indent = "  "};
    for (const Command *command = commands; command->name; command++) {
        if (name && strcmp(name, command->name) != 0)
            continue;
        grid_add(&grid, "%s %s", command_title(command), name ? command->usage : "");
        grid_add(&grid, "%s", command->summary);
    }
    grid_print(&grid);
}

void help_overview(void) {
    fputs("tensorpost runs ops, models, graphs and circuits on a tensorpost server.\n\n"
          "  tensorpost run softmax '[[1,2,3]]'\n",
          stdout);
    print_commands(NULL);
    print_options("Options of every command", SET_ALWAYS);
    fputs("\n`tensorpost COMMAND --help` and `man tensorpost` say more.\n", stdout);
}

void help_command(const Command *command, bool with_other_verbs) {
    if (with_other_verbs) {
        say_to(stdout, STYLE_STRONG, "tensorpost %s COMMAND\n", command->name);
        print_commands(command->name);
    } else {
        say_to(stdout, STYLE_STRONG, "tensorpost %s %s\n", command_title(command), command->usage);
        SAY("  %s\n", command->summary);
        if (command->more)
            printf("\n%s", command->more);
        print_options("Options", command->option_sets);
    }
    fputs("\n`tensorpost --help` lists the options of every command, such as --url and --json.\n",
          stdout);
}
