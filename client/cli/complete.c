/* Completion for every shell. Each script passes the words up to the cursor, and offers the lines
 * that come back. The line ":files" asks it to offer the names of files too. */
#include <ctype.h>
#include <string.h>

#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"

enum { PATIENCE_MS = 2000 };

/* A server's name that a shell could take for more than a word is not offered. */
static bool is_plain(const char *word) {
    for (; *word; word++)
        if (!isalnum((unsigned char)*word) && !strchr("_-./@=+,", *word))
            return false;
    return true;
}

/* People type ops in lower case, and bash would undo what they typed if the case changed. */
static void offer(const char *typed, const char *word) {
    size_t length = strlen(typed);
    if (strncasecmp(word, typed, length) == 0 && is_plain(word) && is_plain(typed))
        SAY("%s%s\n", typed, word + length);
}

static void offer_exactly(const char *typed, const char *word) {
    if (strncmp(word, typed, strlen(typed)) == 0)
        offer(typed, word);
}

static void offer_choices(const char *typed, const char *prefix, const char *choices) {
    for (size_t length; *choices; choices += length + (choices[length] == ' ')) {
        length = strcspn(choices, " ");
        offer_exactly(typed, printed("%s%.*s", prefix, (int)length, choices));
    }
}

static tp_client *hurried_session(void) {
    tp_client_set_retries(session(), 0, 0, 0);
    tp_client_set_timeouts(session(), PATIENCE_MS, PATIENCE_MS);
    tp_client_set_progress(session(), NULL, NULL);
    return session();
}

static void offer_listed(const char *typed, const char *prefix,
                         tp_status (*list)(tp_client *, tp_result **)) {
    hurried_session();
    tp_strings names = session_names(list);
    for (size_t i = 0; i < names.count; i++)
        (list == tp_list_ops ? offer : offer_exactly)(typed,
                                                      printed("%s%s", prefix, names.items[i]));
}

static void offer_members(const char *typed, const char *op) {
    tp_result *result;
    if (!*typed || tp_get_op(hurried_session(), op, &result) != TP_OK)
        return;
    json_t *described =
        json_array_get(json_object_get(json_of_result(own_result(result)), "ops"), 0);
    const char *keys[] = {"inputs", "attributes"};
    for (int key = 0; key < 2; key++) {
        json_t *members = json_object_get(described, keys[key]);
        for (size_t i = 0; i < json_array_size(members); i++)
            offer(typed, printed("%s=", json_text_at(json_array_get(members, i), "name")));
    }
}

static void offer_arguments(const char *typed, const Command *command, Words before) {
    bool takes_inputs = command->option_sets & (SET_TABLES | SET_MODEL_PUT);
    if (takes_inputs && typed[0] == '@') {
        offer_listed(typed, "@", tp_list_tensors);
    } else if (takes_inputs && before.count > 0) {
        if (command->noun == NOUN_TARGET)
            offer_members(typed, before.items[0]);
        SAY(":files\n");
    } else if (command->noun == NOUN_TARGET) {
        offer_listed(typed, "", tp_list_ops);
        offer_listed(typed, "", tp_list_models);
        SAY(":files\n");
    } else if (command->noun == NOUN_PART) {
        offer_choices(typed, "", "host server");
    } else if (command->noun != NOUN_NONE) {
        offer_listed(typed, "",
                     command->noun == NOUN_OP       ? tp_list_ops
                     : command->noun == NOUN_TENSOR ? tp_list_tensors
                     : command->noun == NOUN_MODEL  ? tp_list_models
                                                    : tp_list_jobs);
    }
}

static void offer_commands(const char *typed, const Command *family) {
    const char *previous = "";
    for (const Command *command = commands; command->name; previous = command++->name) {
        if (family && strcmp(command->name, family->name) == 0)
            offer_exactly(typed, command->verb);
        else if (!family && strcmp(command->name, previous) != 0)
            offer_exactly(typed, command->name);
    }
}

/* `prefix` is the part of the word that comes before the value. */
static void offer_values(const char *typed, const char *prefix, const Option *option) {
    if (option->choices)
        offer_choices(typed, prefix, option->choices);
    else if (option == &options[OPTION_OUTPUT] || strcmp(option->value, "FILE") == 0)
        SAY(":files\n");
}

void complete(Words words) {
    const char *typed = words.items[--words.count];
    const char *previous = words.count > 0 ? words.items[words.count - 1] : "";
    const Option *pending = is_option(previous) ? option_named(previous) : NULL;
    if (pending && pending->value && !strchr(previous, '=') &&
        (previous[1] == '-' || !previous[2])) {
        offer_values(typed, "", pending);
        return;
    }
    const Option *joined =
        strncmp(typed, "--", 2) == 0 && strchr(typed, '=') ? option_named(typed) : NULL;
    if (joined && joined->value) {
        offer_values(typed, printed("--%s=", joined->name), joined);
        return;
    }
    Words plain = options_parse(words), arguments = plain;
    const Command *command = command_find(&arguments);
    if (typed[0] == '-') {
        for (const Option *option = options; option < options + OPTION_COUNT; option++)
            if (option->sets & (SET_ALWAYS | (command ? command->option_sets : 0)))
                offer_exactly(typed, printed("--%s", option->name));
    } else if (plain.count == 0 || (command && command->verb && plain.count == 1)) {
        offer_commands(typed, command);
    } else if (command) {
        offer_arguments(typed, command, arguments);
    }
}
