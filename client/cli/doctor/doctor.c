/* tensorpost doctor: prints each finding as it comes, so that a check which hangs is plain to see.
 */
#include "client/cli/doctor/doctor.h"

#include <string.h>

#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/terminal.h"

static json_t *findings;
static int problem_count;

void finding(Verdict verdict, const char *check, const char *advice, const char *format, ...) {
    static const char *const WORDS[] = {"ok", "note", "problem"};
    static const Style STYLES[] = {STYLE_GOOD, STYLE_WARN, STYLE_BAD};
    process_heed_interrupt();
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    const char *message = own_text(&text);
    problem_count += verdict == VERDICT_PROBLEM;
    json_array_append_new(findings, json_pack("{ss ss so so*}", "check", check, "verdict",
                                              WORDS[verdict], "message", json_of_text(message),
                                              "advice", advice ? json_of_text(advice) : NULL));
    if (option_is_set(OPTION_JSON))
        return;
    say_to(stdout, STYLES[verdict], "  %-9s", WORDS[verdict]);
    SAY("%s\n", message);
    if (advice)
        say_to(stdout, STYLE_FAINT, "%11s%s\n", "", advice);
    process_flush();
}

static void examine(const char *part, const char *chosen, const char *heading,
                    void (*check)(void)) {
    if (chosen && strcmp(chosen, part) != 0)
        return;
    if (!option_is_set(OPTION_JSON))
        say_to(stdout, STYLE_STRONG, "%s\n", heading);
    check();
    if (!option_is_set(OPTION_JSON))
        SAY("\n");
}

ExitCode command_doctor(Words arguments) {
    const char *part = arguments.count ? arguments.items[0] : NULL;
    if (part && strcmp(part, "host") != 0 && strcmp(part, "server") != 0)
        quit(EXIT_USAGE,
             "the doctor examines \"host\" or \"server\", not \"%s\"; --url names the server",
             part);
    findings = own_json(json_array());
    examine("host", part, "This host", doctor_host);
    examine("server", part, "The server", doctor_server);
    if (!json_answer(
            own_json(json_pack("{si sO}", "problems", problem_count, "findings", findings))))
        SAY("%s problem%s found.\n", problem_count ? printed("%d", problem_count) : "No",
            problem_count == 1 ? "" : "s");
    return problem_count ? EXIT_REFUSED : EXIT_OK;
}
