/* tensorpost: the command line of a tensorpost server. */
#include <locale.h>
#include <string.h>

#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/terminal.h"

static _Noreturn void refuse_command(Words words) {
    Words first = {1, words.items};
    const Command *family = command_find(&first);
    NameSearch search = {.typed = words.items[family ? 1 : 0]};
    Text verbs = {0};
    for (const Command *command = commands; command->name; command++) {
        if (!family) {
            names_offer(&search, command->name);
        } else if (strcmp(command->name, family->name) == 0) {
            names_offer(&search, command->verb);
            text_printf(&verbs, "%s%s", verbs.length ? ", " : "", command->verb);
        }
    }
    const char *advice = suggestion(&search, "");
    if (family)
        quit(EXIT_USAGE, "`tensorpost %s` has no command \"%s\"%s", family->name, search.typed,
             *advice ? advice : printed("; it has %s", own_text(&verbs)));
    if (!*advice && words.count > 1)
        advice = printed("; for an op or a model, use `tensorpost run %s`", search.typed);
    quit(EXIT_USAGE, "there is no command \"%s\"%s", search.typed,
         *advice ? advice : "; `tensorpost --help` lists them");
}

static void check_arguments(const Command *command, Words arguments) {
    const char *title = command_title(command);
    options_check(command->option_sets, title);
    if (arguments.count >= command->least && arguments.count <= command->most)
        return;
    const char *fault =
        arguments.count < command->least
            ? "an argument is missing"
            : printed("\"%s\" is one argument too many", arguments.items[command->most]);
    quit_with(EXIT_USAGE,
              printed("%s; it is `tensorpost %s%s%s`", fault, title, *command->usage ? " " : "",
                      command->usage),
              NULL, printed("`tensorpost %s --help` says more.", title));
}

static ExitCode dispatch(Words line) {
    if (line.count > 1 && strcmp(line.items[0], "complete") == 0) {
        complete((Words){line.count - 1, line.items + 1});
        return EXIT_OK;
    }
    Words words = options_parse(line);
    if (option_is_set(OPTION_VERSION) ||
        (words.count == 1 && strcmp(words.items[0], "version") == 0)) {
        if (!json_answer(own_json(json_pack("{ss}", "version", tp_version()))))
            SAY("tensorpost %s\n", tp_version());
        return EXIT_OK;
    }
    bool wants_help = words.count > 0 && strcmp(words.items[0], "help") == 0;
    words = (Words){words.count - wants_help, words.items + wants_help};
    if (words.count == 0) {
        options_check(~0U, "");
        help_overview();
        return EXIT_OK;
    }
    Words arguments = words;
    const Command *command = command_find(&arguments);
    if (!command) {
        options_check(~0U, "");
        refuse_command(words);
    }
    if (wants_help || option_is_set(OPTION_HELP)) {
        help_command(command, command->verb && words.count == 1);
        return EXIT_OK;
    }
    check_arguments(command, arguments);
    return command->run(arguments);
}

int main(int argc, const char **argv) {
    setlocale(LC_CTYPE, ""); /* for the widths of characters; numbers keep their point */
    process_start();
    return process_finish(dispatch((Words){argc - 1, argv + 1}));
}
