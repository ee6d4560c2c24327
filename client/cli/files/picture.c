/* A JPEG or PNG file as an input. The server decodes, turns and resizes it, in a run of its own, so
 * the command needs no library for pictures. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/files/exif.h"
#include "client/cli/files/input.h"
#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"

typedef struct Recipe {
    bool is_pixels, channels_last;
    int64_t channels, height, width; /* the last two are 0 to keep the picture's */
} Recipe;

static bool is_channel_count(int64_t size) {
    return size == 1 || size == 3;
}

static const char *default_form(const Demand *wanted) {
    const Shape *shape = &wanted->shape;
    if (wanted->is_encoded || (wanted->dtype == DTYPE_UINT8 && shape->rank == 1))
        return "bytes";
    if (shape->rank < 3 || is_channel_count(shape->dims[shape->rank - 3]) ||
        !is_channel_count(shape->dims[shape->rank - 1]))
        return "nchw";
    return wanted->dtype == DTYPE_UINT8 && shape->rank == 3 ? "pixels" : "nhwc";
}

static void read_size(Recipe *recipe) {
    const char *text = option_text(OPTION_SIZE, "");
    char *end;
    recipe->height = strtoll(text, &end, 10);
    recipe->width = *end == 'x' ? strtoll(end + 1, &end, 10) : recipe->height;
    if (*end || recipe->height < 1 || recipe->width < 1)
        quit(EXIT_USAGE, "--size is like 224 or 480x640, not \"%s\"", text);
}

static Recipe plan_recipe(const char *form, const Demand *wanted) {
    Recipe recipe = {strcmp(form, "pixels") == 0, strcmp(form, "nchw") != 0, .channels = 3};
    if (wanted->shape.rank >= 3) {
        const int64_t *dims = wanted->shape.dims + wanted->shape.rank - 3;
        const int64_t *sides = dims + !recipe.channels_last;
        recipe.channels = dims[recipe.channels_last ? 2 : 0] == 1 ? 1 : 3;
        recipe.height = sides[0] > 0 && sides[1] > 0 ? sides[0] : 0;
        recipe.width = sides[1];
    }
    if (option_is_set(OPTION_SIZE))
        read_size(&recipe);
    return recipe;
}

/* Appends a node that takes the value `from`, and returns the name of what it gives. */
static const char *apply(tp_request *request, const char *op, const char *from,
                         const char *operand) {
    const char *to = printed("%s'", from);
    tp_node(request, op, TP_NAMES(from, operand), TP_NAMES(to));
    return to;
}

static const char *flip(tp_request *request, const char *value, int axis) {
    const char *axes = printed("axis %d", axis), *flipped = printed("%s'", value);
    tp_input_json(request, axes, printed("[%d]", axis));
    tp_input_json(request, "back", "[-1]");
    tp_input_json(request, "before all", printed("[%d]", INT32_MIN));
    tp_node(request, "Slice", TP_NAMES(value, "back", "before all", axes, "back"),
            TP_NAMES(flipped));
    return flipped;
}

static const char *set_upright(tp_request *request, const char *value, Turn turn) {
    if (turn.transposes) {
        value = apply(request, "Transpose", value, NULL);
        tp_attribute_ints(request, "perm", TP_INTS(1, 0, 2));
    }
    value = turn.flips_rows ? flip(request, value, 0) : value;
    return turn.flips_columns ? flip(request, value, 1) : value;
}

static const char *resize(tp_request *request, const char *value, const Recipe *recipe) {
    tp_input_json(request, "sides",
                  printed("[%lld, %lld]", (long long)recipe->height, (long long)recipe->width));
    tp_node(request, "Resize", TP_NAMES(value, "", "", "sides"), TP_NAMES("resized"));
    tp_attribute_string(request, "mode", "linear");
    tp_attribute_int(request, "antialias", 1);
    tp_attribute_ints(request, "axes", TP_INTS(0, 1));
    return "resized";
}

/* One number or one a channel, as JSON. */
static const char *statistic(const char *text, size_t length, const char *whole) {
    Text list = {0};
    for (const char *next = text, *end = text + length;; next++) {
        char *after;
        double value = strtod(next, &after);
        if (after == next || (after != end && *after != ','))
            quit(EXIT_USAGE,
                 "--normalize is imagenet, or MEAN/STD like 0.5/0.5 or "
                 "0.4,0.5,0.6/0.2,0.2,0.3, not \"%s\"",
                 whole);
        text_printf(&list, "%s%.17g", list.length ? "," : "", value);
        next = after;
        if (next == end)
            return printed("[%s]", own_text(&list));
    }
}

static const char *normalize(tp_request *request, const char *value) {
    const char *text = option_text(OPTION_NORMALIZE, "");
    if (strcmp(text, "imagenet") == 0)
        text = "0.485,0.456,0.406/0.229,0.224,0.225";
    size_t length = strcspn(text, "/");
    const char *spread = text + length + (text[length] == '/');
    tp_input_json(request, "mean", statistic(text, length, text));
    tp_input_json(request, "spread", statistic(spread, strlen(spread), text));
    return apply(request, "Div", apply(request, "Sub", value, "mean"), "spread");
}

static const char *cast(tp_request *request, const char *value, DType dtype) {
    value = apply(request, "Cast", value, NULL);
    tp_attribute_int(request, "to", dtype);
    return value;
}

static const char *prepare(tp_request *request, const Recipe *recipe, Turn turn, DType dtype) {
    const char *value = apply(request, "ImageDecoder", "file", NULL);
    tp_attribute_string(request, "pixel_format", recipe->channels == 1 ? "Grayscale" : "RGB");
    value = cast(request, set_upright(request, value, turn), DTYPE_FP32);
    if (recipe->height > 0)
        value = resize(request, value, recipe);
    if (dtype == DTYPE_UINT8) {
        value = apply(request, "Round", value, NULL);
    } else {
        tp_input_number(request, "white", 255);
        value = apply(request, "Div", value, "white");
        value = option_is_set(OPTION_NORMALIZE) ? normalize(request, value) : value;
    }
    if (!recipe->channels_last) {
        value = apply(request, "Transpose", value, NULL);
        tp_attribute_ints(request, "perm", TP_INTS(2, 0, 1));
    }
    return cast(request, value, dtype);
}

Tensor picture_read(File file, const Demand *wanted) {
    const char *form = option_text(OPTION_PICTURE, default_form(wanted));
    Tensor encoded = {DTYPE_UINT8, SHAPE((int64_t)file.bytes), (void *)file.data, file.bytes};
    Turn turn = exif_turn(file);
    if (strcmp(form, "bytes") == 0) {
        if (turn.transposes || turn.flips_rows || turn.flips_columns)
            note("%s is sent as it is, and ImageDecoder ignores its EXIF orientation.", file.name);
        return encoded;
    }
    Recipe recipe = plan_recipe(form, wanted);
    DType dtype = dtype_in(wanted->dtype, TYPES_FLOAT | TYPE(UINT8)) ? wanted->dtype : DTYPE_FP32;
    tp_request *request = own_request(tp_request_graph());
    tp_input(request, "file", TP_UINT8, 1, encoded.shape.dims, file.data, file.bytes);
    tp_output(request, prepare(request, &recipe, turn, recipe.is_pixels ? DTYPE_UINT8 : dtype));
    tp_result *result;
    tp_status status = tp_run(session(), request, &result);
    const tp_error *error = tp_last_error(session());
    if (status == TP_ERROR_SERVER && strcmp(error->code, "invalid_argument") == 0)
        quit(EXIT_USAGE, "%s: %s", file.name, error->message);
    const tp_tensor *made = tp_result_tensor(session_take(status, &result), 0);
    if (!made || made->rank != 3 || !made->data)
        quit(EXIT_UNREACHABLE, "the server's reply for %s is no picture", file.name);
    Shape shape = SHAPE(made->shape[0], made->shape[1], made->shape[2]);
    if (!recipe.is_pixels && wanted->shape.rank != 3)
        shape_insert(&shape, 0, 1);
    return (Tensor){(DType)made->datatype, shape, (void *)made->data, made->bytes};
}
