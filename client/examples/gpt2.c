/* Streams text from GPT-2. One request runs the whole loop, and tokens are printed as they come.
 *
 *     python3 client/examples/gpt2_fetch.py DIR
 *     curl -T DIR/model.onnx localhost:8000/v1/models/gpt2
 *     example_gpt2 gpt2 DIR/vocabulary.txt "The GPU is" [TOKENS [TEMPERATURE]] */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorpost.h>

enum { LAYERS = 12, HEADS = 12, HEAD_SIZE = 64, POSITIONS = 1024, WORDS = 50257 };
enum { PASTS = 2 * LAYERS, END_OF_TEXT = WORDS - 1, LONGEST_WORD = 128 };

typedef struct Word {
    size_t length;
    char bytes[LONGEST_WORD];
} Word;

typedef struct Prompt {
    int64_t count;
    int64_t tokens[POSITIONS];
} Prompt;

static Word vocabulary[WORDS];

static bool read_vocabulary(const char *path) {
    FILE *file = fopen(path, "r");
    char line[2 * LONGEST_WORD + 2];
    int count = 0;
    for (; file && count < WORDS && fgets(line, sizeof line, file); count++) {
        Word *word = &vocabulary[count];
        for (const char *at = line; isxdigit((unsigned char)at[0]) && at[1]; at += 2)
            word->bytes[word->length++] = (char)strtol((char[]){at[0], at[1], '\0'}, NULL, 16);
    }
    if (file)
        fclose(file);
    if (count < WORDS)
        fprintf(stderr, "%s is not the vocabulary that gpt2_fetch.py writes\n", path);
    return count == WORDS;
}

/* END_OF_TEXT when there is none. */
static int find_word(const char *bytes, size_t length) {
    int token = 0;
    while (token < END_OF_TEXT && (vocabulary[token].length != length ||
                                   memcmp(vocabulary[token].bytes, bytes, length) != 0))
        token++;
    return token;
}

/* Bytes beyond ASCII pass for letters. */
static int kind_of(char byte) {
    unsigned char c = (unsigned char)byte;
    return c == 0 ? 0 : isspace(c) ? ' ' : isalpha(c) || c > 127 ? 'a' : isdigit(c) ? '0' : '.';
}

/* No token crosses from one piece to the next: a run of one kind, with the space before it. */
static size_t piece_length(const char *text) {
    static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d", NULL};
    for (const char *const *ending = endings; *ending; ending++)
        if (strncmp(text, *ending, strlen(*ending)) == 0)
            return strlen(*ending);
    size_t length = text[0] == ' ' && text[1] ? 1 : 0;
    int kind = kind_of(text[length]);
    while (kind_of(text[length]) == kind)
        length++;
    return kind == ' ' && text[length] && length > 1 ? length - 1 : length;
}

/* Starts from single bytes, and keeps joining the neighbours that make the earliest word. */
static bool add_piece(Prompt *prompt, const char *piece, size_t count) {
    if (count > (size_t)(POSITIONS - prompt->count))
        return false;
    int64_t *tokens = prompt->tokens + prompt->count;
    for (size_t i = 0; i < count; i++)
        tokens[i] = find_word(piece + i, 1);
    for (;;) {
        int best = END_OF_TEXT;
        size_t place = 0;
        const char *at = piece;
        for (size_t i = 0; i + 1 < count; at += vocabulary[tokens[i++]].length) {
            int joined =
                find_word(at, vocabulary[tokens[i]].length + vocabulary[tokens[i + 1]].length);
            place = joined < best ? i : place;
            best = joined < best ? joined : best;
        }
        if (best == END_OF_TEXT)
            break;
        memmove(tokens + place, tokens + place + 1, (--count - place) * sizeof *tokens);
        tokens[place] = best;
    }
    prompt->count += (int64_t)count;
    return true;
}

static bool tokenize(const char *text, Prompt *prompt) {
    bool fits = *text != '\0';
    for (; fits && *text; text += piece_length(text))
        fits = add_piece(prompt, text, piece_length(text));
    if (!fits)
        fprintf(stderr, "the prompt must have from 1 to %d tokens\n", POSITIONS);
    return fits;
}

/* Each past starts empty, and is fed its present. The server turns the pair into a cache. */
static void call_model(tp_request *request, const char *model) {
    char pasts[PASTS][40], presents[PASTS][40];
    const char *inputs[2 * PASTS + 3] = {"input_ids", "ids"};
    const char *outputs[2 * PASTS + 3] = {"logits", "logits"};
    for (int i = 0; i < PASTS; i++) {
        const char *kind = i % 2 ? "value" : "key";
        snprintf(pasts[i], sizeof pasts[i], "past_key_values.%d.%s", i / 2, kind);
        snprintf(presents[i], sizeof presents[i], "present.%d.%s", i / 2, kind);
        inputs[2 * i + 2] = inputs[2 * i + 3] = pasts[i];
        outputs[2 * i + 2] = outputs[2 * i + 3] = presents[i];
        tp_input(request, pasts[i], TP_FP32, TP_SHAPE(1, HEADS, 0, HEAD_SIZE), "", 0);
        tp_repeat_feed(request, pasts[i], presents[i]);
    }
    tp_node_model(request, model, inputs, outputs);
}

static tp_request *build(const char *model, const Prompt *prompt, long count, double temperature) {
    tp_request *request = tp_request_graph();
    tp_repeat(request, count);
    tp_input(request, "ids", TP_INT64, TP_SHAPE(1, prompt->count), prompt->tokens,
             (size_t)prompt->count * sizeof *prompt->tokens);
    call_model(request, model);

    tp_node(request, "Slice", TP_NAMES("logits"), TP_NAMES("last"));
    tp_attribute_ints(request, "starts", TP_INTS(-1));
    tp_attribute_ints(request, "ends", TP_INTS(POSITIONS));
    tp_attribute_ints(request, "axes", TP_INTS(1));
    tp_node(request, "Sample", TP_NAMES("last"), TP_NAMES("token"));
    tp_attribute_float(request, "temperature", temperature);
    tp_attribute_float(request, "top_p", 0.9);
    tp_repeat_feed(request, "ids", "token");
    tp_output(request, "token");

    tp_input_number(request, "end_of_text", END_OF_TEXT);
    tp_node(request, "Equal", TP_NAMES("token", "end_of_text"), TP_NAMES("ended"));
    tp_repeat_until(request, "ended");
    return request;
}

static bool print_token(void *context, int64_t step, const tp_result *outputs) {
    if (step == 0)
        fputs(context, stdout);
    int64_t token = *(const int64_t *)tp_result_tensor(outputs, 0)->data;
    if (token >= 0 && token < END_OF_TEXT)
        fwrite(vocabulary[token].bytes, 1, vocabulary[token].length, stdout);
    return fflush(stdout) == 0;
}

int main(int argc, char **argv) {
    static Prompt prompt;
    if (argc < 4 || argc > 6) {
        fprintf(stderr, "usage: %s MODEL VOCABULARY.txt PROMPT [TOKENS [TEMPERATURE]]\n", argv[0]);
        return 2;
    }
    if (!read_vocabulary(argv[2]) || !tokenize(argv[3], &prompt))
        return 1;
    tp_client *client = tp_client_create(NULL);
    tp_request *request = build(argv[1], &prompt, argc > 4 ? strtol(argv[4], NULL, 10) : 100,
                                argc > 5 ? strtod(argv[5], NULL) : 0.8);
    tp_result *result;
    tp_status status = tp_stream(client, request, print_token, argv[3], &result);
    printf("\n");
    if (status == TP_OK) {
        const tp_report *report = tp_result_report(result);
        fprintf(stderr, "%ld tokens on %s, %.0f us each, cuda_graph %s\n",
                (long)tp_result_steps(result), report->device,
                report->compute_us / (double)tp_result_steps(result), report->cuda_graph);
    } else {
        fprintf(stderr, "%s\n", tp_last_error(client)->message);
    }
    tp_result_destroy(result);
    tp_request_destroy(request);
    tp_client_destroy(client);
    return status != TP_OK;
}
