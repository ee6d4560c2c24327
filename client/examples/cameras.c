/* Classifies the frames of several cameras with a stored ImageNet model, such as a ResNet-50.
 *
 *     example_cameras MODEL INPUT OUTPUT STREAM...
 *
 * INPUT and OUTPUT name the model's ports. A stream is a file or pipe of JPEG frames, one after
 * another, as `ffmpeg -i SOURCE -f image2pipe -c:v mjpeg -` writes them. The server decodes and
 * resizes them, and batches those of one size. Each line printed is: camera, frame, class. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensorpost.h>

enum { SIDE = 224, IN_FLIGHT = 4, MOST_FRAME_BYTES = 16 << 20 };
enum { MARKER = 0xFF, FIRST_RESTART = 0xD0, START_OF_IMAGE = 0xD8, END_OF_IMAGE = 0xD9 };

typedef struct Model {
    const char *name, *input, *output;
} Model;

/* A camera has IN_FLIGHT threads. Each reads a frame, runs it, and prints when its turn comes. */
typedef struct Camera {
    int number;
    const Model *model;
    pthread_t threads[IN_FLIGHT];
    int thread_count;

    pthread_mutex_t reading;
    FILE *stream;
    long frames_read;

    pthread_mutex_t printing;
    pthread_cond_t printed;
    long frames_printed;
    bool failed;
} Camera;

typedef struct Frame {
    unsigned char *data;
    size_t bytes;
} Frame;

static int take_byte(FILE *stream, Frame *frame) {
    int byte = frame->bytes < MOST_FRAME_BYTES ? getc_unlocked(stream) : EOF;
    if (byte != EOF)
        frame->data[frame->bytes++] = (unsigned char)byte;
    return byte;
}

/* Takes a segment by its length, since it may hold a thumbnail with an end marker of its own. */
static void take_segment(FILE *stream, Frame *frame) {
    int high = take_byte(stream, frame);
    int left = 256 * high + take_byte(stream, frame) - 2;
    while (left > 0 && take_byte(stream, frame) != EOF)
        left--;
}

/* False at the end of the stream. A frame that is cut off is left for the server to refuse. */
static bool read_frame(FILE *stream, Frame *frame) {
    frame->bytes = 0;
    for (int last = 0, byte; (byte = take_byte(stream, frame)) != EOF; last = byte) {
        if (last != MARKER || byte == MARKER || byte == 0)
            continue;
        if (byte == END_OF_IMAGE)
            break;
        if (byte < FIRST_RESTART || byte > START_OF_IMAGE)
            take_segment(stream, frame);
    }
    return frame->bytes > 0;
}

static tp_request *build(const Model *model) {
    static const float mean[] = {0.485F * 255, 0.456F * 255, 0.406F * 255};
    static const float deviation[] = {0.229F * 255, 0.224F * 255, 0.225F * 255};
    static const int64_t sizes[] = {SIDE, SIDE, 3};
    tp_request *request = tp_request_graph();
    tp_input(request, "mean", TP_FP32, TP_SHAPE(3), mean, sizeof mean);
    tp_input(request, "deviation", TP_FP32, TP_SHAPE(3), deviation, sizeof deviation);
    tp_input(request, "sizes", TP_INT64, TP_SHAPE(3), sizes, sizeof sizes);
    tp_node(request, "ImageDecoder", TP_NAMES("file"), TP_NAMES("bytes"));
    tp_node(request, "Cast", TP_NAMES("bytes"), TP_NAMES("pixels"));
    tp_attribute_int(request, "to", TP_FP32);
    tp_node(request, "Resize", TP_NAMES("pixels", "", "", "sizes"), TP_NAMES("small"));
    tp_attribute_string(request, "mode", "linear");
    tp_node(request, "Sub", TP_NAMES("small", "mean"), TP_NAMES("centred"));
    tp_node(request, "Div", TP_NAMES("centred", "deviation"), TP_NAMES("scaled"));
    tp_node(request, "Transpose", TP_NAMES("scaled"), TP_NAMES("planes"));
    tp_attribute_ints(request, "perm", TP_INTS(2, 0, 1));
    tp_node(request, "Unsqueeze", TP_NAMES("planes"), TP_NAMES("batch"));
    tp_attribute_int(request, "axes", 0);
    tp_node_model(request, model->name, TP_NAMES(model->input, "batch"),
                  TP_NAMES(model->output, "scores"));
    tp_node(request, "ArgMax", TP_NAMES("scores"), TP_NAMES("class"));
    tp_attribute_int(request, "axis", 1);
    tp_output(request, "class");
    tp_parameter_string(request, "precision", "fp16");
    return request;
}

/* The frame's number, or -1 at the end of the stream. */
static long next_frame(Camera *camera, Frame *frame) {
    pthread_mutex_lock(&camera->reading);
    long number = read_frame(camera->stream, frame) ? camera->frames_read++ : -1;
    pthread_mutex_unlock(&camera->reading);
    return number;
}

static void print_in_turn(Camera *camera, long frame, const tp_client *client,
                          const tp_result *result) {
    pthread_mutex_lock(&camera->printing);
    while (camera->frames_printed != frame)
        pthread_cond_wait(&camera->printed, &camera->printing);
    if (result)
        printf("%d %ld %" PRId64 "\n", camera->number, frame,
               *(const int64_t *)tp_result_tensor(result, 0)->data);
    else
        fprintf(stderr, "camera %d, frame %ld: %s\n", camera->number, frame,
                tp_last_error(client)->message);
    camera->failed |= !result;
    camera->frames_printed++;
    pthread_cond_broadcast(&camera->printed);
    pthread_mutex_unlock(&camera->printing);
}

static void *classify_frames(void *argument) {
    Camera *camera = argument;
    tp_client *client = tp_client_create(NULL);
    tp_request *request = build(camera->model);
    Frame frame = {malloc(MOST_FRAME_BYTES), 0};
    for (long number; frame.data && (number = next_frame(camera, &frame)) >= 0;) {
        tp_result *result;
        tp_input(request, "file", TP_UINT8, TP_SHAPE((int64_t)frame.bytes), frame.data,
                 frame.bytes);
        tp_run(client, request, &result);
        print_in_turn(camera, number, client, result);
        tp_result_destroy(result);
    }
    free(frame.data);
    tp_request_destroy(request);
    tp_client_destroy(client);
    return NULL;
}

static void start(Camera *camera, const char *path) {
    pthread_mutex_init(&camera->reading, NULL);
    pthread_mutex_init(&camera->printing, NULL);
    pthread_cond_init(&camera->printed, NULL);
    camera->stream = fopen(path, "rb");
    if (!camera->stream)
        perror(path);
    for (int i = 0; camera->stream && i < IN_FLIGHT; i++)
        if (!pthread_create(&camera->threads[camera->thread_count], NULL, classify_frames, camera))
            camera->thread_count++;
}

/* Whether the whole stream was classified. */
static bool finish(Camera *camera) {
    for (int i = 0; i < camera->thread_count; i++)
        pthread_join(camera->threads[i], NULL);
    if (!camera->stream)
        return false;
    bool ended = feof(camera->stream);
    fclose(camera->stream);
    return ended && !camera->failed;
}

int main(int argc, char **argv) {
    if (argc < 5) {
        fprintf(stderr, "usage: %s MODEL INPUT OUTPUT STREAM...\n", argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    Model model = {argv[1], argv[2], argv[3]};
    int count = argc - 4;
    Camera *cameras = calloc((size_t)count, sizeof *cameras);
    if (!cameras)
        return 1;
    for (int i = 0; i < count; i++) {
        cameras[i] = (Camera){.number = i, .model = &model};
        start(&cameras[i], argv[4 + i]);
    }
    bool all_well = true;
    for (int i = 0; i < count; i++)
        all_well &= finish(&cameras[i]);
    free(cameras);
    return !all_well;
}
