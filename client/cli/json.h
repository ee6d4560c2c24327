/* Reading the server's JSON without trusting its shape, and writing the JSON of --json. */
#pragma once

#include <jansson.h>
#include <stdio.h>
#include <tensorpost.h>

/* The reply, owned by the process. */
json_t *json_of_result(const tp_result *result);

/* A new string, also of text that is not UTF-8. */
json_t *json_of_text(const char *text);

/* A member; "" or 0 if it is missing, or of another type. */
const char *json_text_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);

/* For people, and owned by the process: a string as it is, and anything else as JSON; the same for
 * each item of a list, with commas between them. */
const char *json_shown(const json_t *value);
const char *json_joined(const json_t *list);

/* On one line, in ASCII, and with no newline. */
void json_print(FILE *stream, const json_t *value);

/* Under --json, prints the value as a line and returns true. */
bool json_answer(const json_t *value);
