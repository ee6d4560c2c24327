/* The calls that are not runs: stored tensors and models, and routes that answer in plain JSON. */
#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/src/client.h"
#include "client/src/effects.h"
#include "client/src/tensor.h"

/* How each call opens: there is no result yet, and its `text` argument must be given. */
static tp_status begin(tp_client *client, const char *text, const char *what, tp_result **result) {
    if (result)
        *result = NULL;
    if (!client)
        return TP_ERROR_MEMORY;
    if (text && *text)
        return TP_OK;
    failure_set(client_failure(client), TP_ERROR_ARGUMENT, "the %s is empty", what);
    return TP_ERROR_ARGUMENT;
}

/* `message.name` is that of a tensor. */
static tp_status exchange_tensor(tp_client *client, Message message, tp_result **result) {
    message.path = "/v1/tensors/";
    tp_status status = begin(client, message.name, "tensor's name", result);
    if (status != TP_OK)
        return status;
    bool reads = strcmp(message.method, "GET") == 0;
    message.mentions = json_pack("{si}", message.name, reads ? MENTION_READS : MENTION_RELEASES);
    status = client_exchange(client, &message, result);
    json_decref(message.mentions);
    return status;
}

static tp_status exchange_model(tp_client *client, Message message, tp_result **result) {
    message.path = "/v1/models/";
    tp_status status = begin(client, message.name, "model's name", result);
    return status == TP_OK ? client_exchange(client, &message, result) : status;
}

typedef tp_status (*Exchange)(tp_client *client, Message message, tp_result **result);

static Message put_message(const char *name, const Piece *piece) {
    return (Message){"PUT", .name = name, .piece_count = 1, .pieces = piece,
                     .reply = REPLY_LISTING};
}

tp_status tp_put_tensor(tp_client *client, const char *name, tp_datatype datatype, size_t rank,
                        const int64_t *shape, const void *data, size_t bytes) {
    tp_tensor tensor = {name, datatype, rank, shape, .bytes = bytes, .data = data};
    tp_status status = begin(client, name, "tensor's name", NULL);
    if (status == TP_OK)
        status = tensor_check(&tensor, client_failure(client));
    if (status != TP_OK)
        return status;

    Message message = put_message(name, &(Piece){data, bytes});
    json_t *description = tensor_describe(&tensor);
    char *head = tensor_head(description, &message.head.bytes);
    json_decref(description);
    if (!head)
        return failure_no_memory(client_failure(client));
    message.head.data = head;
    status = exchange_tensor(client, message, NULL);
    free(head);
    return status;
}

tp_status tp_put_bytes(tp_client *client, const char *name, const void *file, size_t bytes,
                       tp_result **result) {
    return exchange_tensor(client, put_message(name, &(Piece){file, file ? bytes : 0}), result);
}

/* Returns why the file cannot be mapped, or NULL. */
static const char *map_file(int descriptor, Piece *file) {
    struct stat about;
    if (descriptor < 0 || fstat(descriptor, &about) != 0)
        return strerror(errno);
    if (!S_ISREG(about.st_mode))
        return "it is not a regular file";
    if (about.st_size == 0)
        return "it is empty";
    file->bytes = (size_t)about.st_size;
    file->data = mmap(NULL, file->bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return file->data == MAP_FAILED ? strerror(errno) : NULL;
}

/* Sends the message with the file as its body. */
static tp_status put_path(tp_client *client, Exchange exchange, Message message, const char *path,
                          tp_result **result) {
    tp_status status = begin(client, path, "file's path", result);
    if (status != TP_OK)
        return status;
    Piece file = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *fault = map_file(descriptor, &file);
    if (descriptor >= 0)
        close(descriptor);
    if (fault)
        return failure_set(client_failure(client), TP_ERROR_ARGUMENT, "cannot read %s: %s", path,
                           fault);
    message.piece_count = 1;
    message.pieces = &file;
    status = exchange(client, message, result);
    munmap((void *)file.data, file.bytes);
    return status;
}

tp_status tp_put_file(tp_client *client, const char *name, const char *path, tp_result **result) {
    return put_path(client, exchange_tensor, put_message(name, NULL), path, result);
}

/* NULL when memory is short. */
static char *table_query(const char *const *options) {
    char *query = strdup("?format=csv");
    for (size_t i = 0; query && options && options[i]; i++) {
        char *escaped = curl_easy_escape(NULL, options[i], 0), *longer = NULL;
        if (escaped && asprintf(&longer, "%s%c%s", query, i % 2 ? '=' : '&', escaped) < 0)
            longer = NULL;
        curl_free(escaped);
        free(query);
        query = longer;
    }
    return query;
}

/* The body is CSV, and `message.context` holds its options. */
static tp_status exchange_table(tp_client *client, Message message, tp_result **result) {
    char *query = table_query(message.context);
    message.query = query;
    tp_status status = begin(client, message.name, "tensor's name", result);
    if (status == TP_OK)
        status = query ? exchange_tensor(client, message, result)
                       : failure_no_memory(client_failure(client));
    free(query);
    return status;
}

tp_status tp_put_csv(tp_client *client, const char *name, const char *path,
                     const char *const *options, tp_result **result) {
    Message message = put_message(name, NULL);
    message.context = (void *)options;
    return put_path(client, exchange_table, message, path, result);
}

tp_status tp_put_csv_bytes(tp_client *client, const char *name, const void *file, size_t bytes,
                           const char *const *options, tp_result **result) {
    Message message = put_message(name, &(Piece){file, file ? bytes : 0});
    message.context = (void *)options;
    return exchange_table(client, message, result);
}

tp_status tp_get_tensor(tp_client *client, const char *name, tp_result **result) {
    Message message = {"GET", .name = name, .query = "?format=binary", .reply = REPLY_TENSOR};
    return exchange_tensor(client, message, result);
}

tp_status tp_delete_tensor(tp_client *client, const char *name) {
    return exchange_tensor(client, (Message){"DELETE", .name = name, .reply = REPLY_JSON}, NULL);
}

tp_status tp_put_model(tp_client *client, const char *name, const void *file, size_t bytes,
                       tp_result **result) {
    Piece piece = {file, file ? bytes : 0};
    Message message = {"PUT", .name = name, .piece_count = 1, .pieces = &piece};
    return exchange_model(client, message, result);
}

tp_status tp_put_model_file(tp_client *client, const char *name, const char *path,
                            tp_result **result) {
    return put_path(client, exchange_model, (Message){"PUT", .name = name}, path, result);
}

tp_status tp_put_tuned_model(tp_client *client, const char *name, const char *base,
                             const char *folder, tp_result **result) {
    tp_status status = begin(client, folder, "folder's name", result);
    if (status != TP_OK)
        return status;
    json_t *recipe = json_pack("{ss ss+}", "model", base, "weights", "@", folder);
    char *text = json_dumps(recipe, 0);
    json_decref(recipe);
    if (!text)
        return failure_set(client_failure(client), TP_ERROR_ARGUMENT,
                           "the base model and the folder need names in UTF-8");
    Message message = {"PUT", .name = name, .piece_count = 1,
                       .pieces = &(Piece){text, strlen(text)}, .mentions = json_object()};
    effects_mention_folder(message.mentions, folder, MENTION_READS);
    status = exchange_model(client, message, result);
    json_decref(message.mentions);
    free(text);
    return status;
}

tp_status tp_get_model(tp_client *client, const char *name, tp_result **result) {
    return exchange_model(client, (Message){"GET", .name = name}, result);
}

tp_status tp_export_model(tp_client *client, const char *name, tp_result **result) {
    Message message = {"GET", .name = name, .query = "?format=onnx", .reply = REPLY_FILE};
    return exchange_model(client, message, result);
}

tp_status tp_delete_model(tp_client *client, const char *name) {
    return exchange_model(client, (Message){"DELETE", .name = name}, NULL);
}

tp_status tp_get_op(tp_client *client, const char *op, tp_result **result) {
    tp_status status = begin(client, op, "op's name", result);
    Message message = {"GET", "/v1/ops/", op};
    return status == TP_OK ? client_exchange(client, &message, result) : status;
}

static tp_status get(tp_client *client, const char *path, ReplyKind reply, tp_result **result) {
    tp_status status = begin(client, path, "route", result);
    if (status != TP_OK)
        return status;
    /* Anything else would run on from the host's name, and take the key to another host. */
    if (path[0] != '/')
        return failure_set(client_failure(client), TP_ERROR_ARGUMENT,
                           "a route starts with '/', which '%s' does not", path);
    return client_exchange(client, &(Message){"GET", path, .reply = reply}, result);
}

tp_status tp_list_tensors(tp_client *client, tp_result **result) {
    return get(client, "/v1/tensors", REPLY_LISTING, result);
}

tp_status tp_list_models(tp_client *client, tp_result **result) {
    return get(client, "/v1/models", REPLY_NAMES, result);
}

tp_status tp_list_jobs(tp_client *client, tp_result **result) {
    return get(client, "/v1/jobs", REPLY_NAMES, result);
}

tp_status tp_list_ops(tp_client *client, tp_result **result) {
    return get(client, "/v1/ops", REPLY_NAMES, result);
}

tp_status tp_list_devices(tp_client *client, tp_result **result) {
    return get(client, "/v1/devices", REPLY_NAMES, result);
}

tp_status tp_get_json(tp_client *client, const char *path, tp_result **result) {
    return get(client, path, REPLY_JSON, result);
}
