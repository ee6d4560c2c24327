/* Classifies photographs with a pretrained ResNet-18, built node by node on the client library.
 *
 *     python3 client/examples/resnet18_fetch.py DIR
 *     example_resnet18 DIR/model.safetensors DIR/china.ppm [DIR/labels.txt]
 *
 * The photograph is a binary PPM of any size from 224 x 224 up, of which the centre is taken. Its
 * bytes travel as they are, and the graph normalises them. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorpost.h>

enum { SIDE = 224, CLASSES = 1000, TOP = 5, RUNS = 5 };

typedef struct Name {
    char text[64];
} Name;

typedef struct Network {
    tp_request *request;
    const tp_result *weights; /* the listing of the uploaded file */
    int value_count;
} Network;

__attribute__((format(printf, 1, 2))) static Name name(const char *format, ...) {
    Name result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

/* Appends a node, and names its output. */
static Name node(Network *network, const char *op, const char *const *inputs) {
    Name output = name("%s_%d", op, network->value_count++);
    tp_node(network->request, op, inputs, TP_NAMES(output.text));
    return output;
}

static Name as_fp32(Network *network, const char *value) {
    Name output = node(network, "Cast", TP_NAMES(value));
    tp_attribute_int(network->request, "to", TP_FP32);
    return output;
}

/* A tensor of the uploaded file, in FP32. */
static Name weight(Network *network, Name layer, const char *part) {
    Name stored = name("resnet18/%s.%s", layer.text, part);
    tp_input_stored(network->request, stored.text, stored.text);
    const tp_tensor *tensor = tp_result_find(network->weights, stored.text);
    return tensor && tensor->datatype != TP_FP32 ? as_fp32(network, stored.text) : stored;
}

static Name conv_norm(Network *network, Name x, Name conv, Name norm, int size, int stride) {
    Name w = weight(network, conv, "weight");
    Name y = node(network, "Conv", TP_NAMES(x.text, w.text));
    tp_attribute_int(network->request, "strides", stride);
    tp_attribute_int(network->request, "pads", size / 2);

    Name scale = weight(network, norm, "weight");
    Name bias = weight(network, norm, "bias");
    Name mean = weight(network, norm, "running_mean");
    Name variance = weight(network, norm, "running_var");
    return node(network, "BatchNormalization",
                TP_NAMES(y.text, scale.text, bias.text, mean.text, variance.text));
}

static Name residual_block(Network *network, Name x, Name block, int stride) {
    const char *at = block.text;
    Name y = conv_norm(network, x, name("%s.conv1", at), name("%s.bn1", at), 3, stride);
    y = node(network, "Relu", TP_NAMES(y.text));
    y = conv_norm(network, y, name("%s.conv2", at), name("%s.bn2", at), 3, 1);
    if (stride > 1)
        x = conv_norm(network, x, name("%s.downsample.0", at), name("%s.downsample.1", at), 1,
                      stride);
    y = node(network, "Add", TP_NAMES(y.text, x.text));
    return node(network, "Relu", TP_NAMES(y.text));
}

/* From rows of RGB bytes to planes, scaled by ImageNet's statistics. */
static Name normalize(Network *network, const char *pixels) {
    static const float mean[] = {0.485F * 255, 0.456F * 255, 0.406F * 255};
    static const float deviation[] = {0.229F * 255, 0.224F * 255, 0.225F * 255};
    tp_input(network->request, "mean", TP_FP32, TP_SHAPE(3), mean, sizeof mean);
    tp_input(network->request, "deviation", TP_FP32, TP_SHAPE(3), deviation, sizeof deviation);
    Name x = as_fp32(network, pixels);
    x = node(network, "Sub", TP_NAMES(x.text, "mean"));
    x = node(network, "Div", TP_NAMES(x.text, "deviation"));
    x = node(network, "Transpose", TP_NAMES(x.text));
    tp_attribute_ints(network->request, "perm", TP_INTS(0, 3, 1, 2));
    return x;
}

static void build(Network *network, const char *pixels) {
    Name x = conv_norm(network, normalize(network, pixels), name("conv1"), name("bn1"), 7, 2);
    x = node(network, "Relu", TP_NAMES(x.text));
    x = node(network, "MaxPool", TP_NAMES(x.text));
    tp_attribute_int(network->request, "kernel_shape", 3);
    tp_attribute_int(network->request, "strides", 2);
    tp_attribute_int(network->request, "pads", 1);
    for (int layer = 1; layer <= 4; layer++) {
        x = residual_block(network, x, name("layer%d.0", layer), layer == 1 ? 1 : 2);
        x = residual_block(network, x, name("layer%d.1", layer), 1);
    }
    x = node(network, "GlobalAveragePool", TP_NAMES(x.text));
    x = node(network, "Flatten", TP_NAMES(x.text));
    Name w = weight(network, name("fc"), "weight");
    Name b = weight(network, name("fc"), "bias");
    x = node(network, "Linear", TP_NAMES(x.text, w.text, b.text));
    x = node(network, "Softmax", TP_NAMES(x.text));
    tp_output(network->request, x.text);
}

/* The next number of a PPM header, with the one space that ends it; 0 if there is none. */
static long read_number(FILE *file) {
    int c = fgetc(file);
    for (bool comment = false; c != EOF && (comment || c == '#' || isspace(c)); c = fgetc(file))
        comment = c == '#' || (comment && c != '\n');
    long number = 0;
    for (; isdigit(c) && number < 100000; c = fgetc(file))
        number = number * 10 + (c - '0');
    return isspace(c) ? number : 0;
}

static bool read_centre(FILE *file, unsigned char pixels[SIDE][SIDE][3]) {
    char magic[2];
    if (fread(magic, 1, 2, file) != 2 || memcmp(magic, "P6", 2) != 0)
        return false;
    long width = read_number(file);
    long height = read_number(file);
    if (read_number(file) != 255 || width < SIDE || height < SIDE)
        return false;
    long start = ftell(file) + 3 * ((height - SIDE) / 2 * width + (width - SIDE) / 2);
    for (int row = 0; row < SIDE; row++)
        if (fseek(file, start + 3 * width * row, SEEK_SET) != 0 ||
            fread(pixels[row], 3, SIDE, file) != SIDE)
            return false;
    return true;
}

static bool read_photo(const char *path, unsigned char pixels[SIDE][SIDE][3]) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        return false;
    }
    bool read = read_centre(file, pixels);
    fclose(file);
    if (!read)
        fprintf(stderr, "%s is not an 8-bit binary PPM of at least %d x %d\n", path, SIDE, SIDE);
    return read;
}

/* Prints line `index` of the file of labels, if there is one. */
static void print_label(const char *path, int index) {
    char line[256] = "";
    FILE *file = path ? fopen(path, "r") : NULL;
    for (int i = 0; file && i <= index; i++)
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
    if (file)
        fclose(file);
    printf("%.*s\n", (int)strcspn(line, "\n"), line);
}

static void print_top(const float *probabilities, const char *labels) {
    bool shown[CLASSES] = {false};
    for (int place = 0; place < TOP; place++) {
        int best = -1;
        for (int i = 0; i < CLASSES; i++)
            if (!shown[i] && (best < 0 || probabilities[i] > probabilities[best]))
                best = i;
        shown[best] = true;
        printf("class %3d  %.6f  ", best, probabilities[best]);
        print_label(labels, best);
    }
}

/* The first run plans, the second is captured as a CUDA Graph, and the rest replay it. */
static tp_status classify(tp_client *client, tp_request *request, const char *labels) {
    for (int run = 1; run <= RUNS; run++) {
        tp_result *result;
        tp_status status = tp_run(client, request, &result);
        if (status != TP_OK)
            return status;
        const tp_report *report = tp_result_report(result);
        printf("run %d on %s: %zu steps, plan %s, cuda_graph %s, compute %.0f us, total %.0f us\n",
               run, report->device, report->step_count, report->plan, report->cuda_graph,
               report->compute_us, report->total_us);
        const tp_tensor *probabilities = tp_result_tensor(result, 0);
        if (run == RUNS && probabilities->count == CLASSES)
            print_top(probabilities->data, labels);
        tp_result_destroy(result);
    }
    return TP_OK;
}

int main(int argc, char **argv) {
    static unsigned char pixels[SIDE][SIDE][3];
    if (argc < 3 || argc > 4) {
        fprintf(stderr, "usage: %s WEIGHTS.safetensors PHOTO.ppm [LABELS.txt]\n", argv[0]);
        return 2;
    }
    if (!read_photo(argv[2], pixels))
        return 1;

    tp_client *client = tp_client_create(NULL);
    tp_result *weights;
    tp_status status = tp_put_file(client, "resnet18", argv[1], &weights);
    if (status == TP_OK) {
        Network network = {tp_request_graph(), weights, 0};
        tp_input(network.request, "pixels", TP_UINT8, TP_SHAPE(1, SIDE, SIDE, 3), pixels,
                 sizeof pixels);
        build(&network, "pixels");
        status = classify(client, network.request, argv[3]);
        tp_request_destroy(network.request);
    }
    if (status != TP_OK)
        fprintf(stderr, "%s\n", tp_last_error(client)->message);
    tp_result_destroy(weights);
    tp_client_destroy(client);
    return status != TP_OK;
}
