/* Reads a request's document, so that requests built from JSON count like those built by calls. */
#include "client/src/effects.h"

#include <ctype.h>
#include <string.h>

#include "client/src/verbatim.h"

static bool is_spelling(const char *typed, const char *key) {
    for (;; typed++, key++) {
        typed += strspn(typed, "_");
        key += strspn(key, "_");
        if (tolower((unsigned char)*typed) != *key || !*key)
            return !*typed && !*key;
    }
}

/* The server takes a key in any case and with any underscores, and null for none. */
static json_t *member(const json_t *object, const char *key) {
    const char *typed;
    json_t *value;
    json_object_foreach ((json_t *)object, typed, value) {
        if (is_spelling(typed, key) && !json_is_null(value))
            return value;
    }
    return NULL;
}

/* The name in "@name", else NULL. */
static const char *stored_name(const json_t *value) {
    const char *text = json_string_value(value);
    return text && text[0] == '@' ? text + 1 : NULL;
}

/* A write outranks a read of the same name. */
static bool add_mention(json_t *mentions, const char *name, Mention mention) {
    if (!name || (mention == MENTION_READS && json_object_get(mentions, name)))
        return true;
    return json_object_set_new(mentions, name, json_integer(mention)) == 0;
}

bool effects_mention_folder(json_t *mentions, const char *folder, Mention mention) {
    json_t *name = json_sprintf("%s/", folder);
    bool added = name && add_mention(mentions, json_string_value(name), mention);
    json_decref(name);
    return added;
}

/* `writer` is the object that may say "persist", or NULL where nothing is written. */
static Mention mention_by(const json_t *writer, Effects *effects) {
    if (!writer)
        return MENTION_READS;
    effects->writes = true;
    return json_is_true(member(writer, "persist")) ? MENTION_RELEASES : MENTION_HOLDS;
}

static bool read_input(const json_t *input, Effects *effects) {
    const char *name = stored_name(input);
    if (!name)
        name = stored_name(member(input, "from"));
    if (!name)
        name = stored_name(member(input, "data"));
    const json_t *writer = member(input, "update") ? input : NULL;
    return add_mention(effects->mentions, name, mention_by(writer, effects));
}

static bool read_output(const json_t *output, Effects *effects) {
    const json_t *store = member(output, "store");
    const char *name = stored_name(store) ? stored_name(store) : json_string_value(store);
    return add_mention(effects->mentions, name, mention_by(store ? output : NULL, effects));
}

static bool read_node(const json_t *node, Effects *effects) {
    const char *folder = stored_name(member(node, "weights"));
    Mention mention = mention_by(member(node, "train"), effects);
    return !folder || effects_mention_folder(effects->mentions, folder, mention);
}

bool effects_find(const json_t *document, Effects *effects) {
    const json_t *parameters = member(document, "parameters");
    double timeout_ms = verbatim_number(member(parameters, "timeout_ms"));
    *effects = (Effects){
        .mentions = json_object(),
        .timeout_ms = timeout_ms >= 1 && timeout_ms < INT32_MAX ? (long)timeout_ms : 0,
    };
    bool whole = effects->mentions != NULL;
    json_t *inputs = member(document, "inputs"), *item;
    const char *name;
    size_t index;
    json_object_foreach (inputs, name, item) {
        whole = whole && read_input(item, effects);
    }
    json_array_foreach (member(document, "nodes"), index, item) {
        whole = whole && read_node(item, effects);
    }
    json_array_foreach (member(document, "outputs"), index, item) {
        whole = whole && read_output(item, effects);
    }
    return whole;
}
