/* The routes of stored tensors. They may wait for the disk or a device, so they run on workers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/formats/detect.h"
#include "api/formats/npy.h"
#include "api/formats/safetensors.h"
#include "api/json_write.h"
#include "api/routes.h"
#include "api/table_reply.h"
#include "api/tensor_binary.h"
#include "api/tensor_json.h"
#include "scheduler/run/store/shared.h"

static void write_entry(Text *text, int index, const StoredInfo *info) {
    text_add(text, index ? ",{" : "{");
    tensor_json_write_head(text, info->name, info->dtype, &info->shape);
    text_printf(text, ",\"bytes\":%zu,\"persistent\":%s}", info->bytes,
                info->persistent ? "true" : "false");
}

/* The reply is written first, so that no failure can follow the commit. `table` may be NULL. */
static Status commit(Call *call, const StoreItem *items, int count, const CsvTable *table,
                     Error *error) {
    Text *text = &call->reply.text;
    text_add(text, "{\"tensors\":[");
    for (int i = 0; i < count; i++) {
        const Tensor *tensor = &items[i].tensor;
        StoredInfo info = {items[i].name, tensor->dtype, tensor->shape, tensor->bytes, true};
        write_entry(text, i, &info);
    }
    text_add(text, table ? "],\"table\":" : "]");
    if (table)
        table_reply_write(text, table);
    text_add(text, "}\n");
    TRY(call_reply(call, CONTENT_JSON, error));
    return store_commit(call->api->store, call->owner, items, count, error);
}

/* An item to be stored as {name}/{key}. */
static Status name_part(const Call *call, const char *key, Tensor tensor, Region *region,
                        StoreItem *item, Error *error) {
    size_t size = strlen(call->name) + strlen(key) + sizeof "/";
    char *name = REGION_NEW(region, char, size);
    if (!name)
        return FAIL_NO_MEMORY(error);
    snprintf(name, size, "%s/%s", call->name, key);
    *item = (StoreItem){.name = name, .tensor = tensor, .persist = true};
    return store_check_name(name, error);
}

static Status put_safetensors(Call *call, Region *region, Error *error) {
    NamedTensor *tensors;
    int count;
    TRY(safetensors_read(call_body(call), call->body_bytes, region, &tensors, &count, error));
    StoreItem *items = REGION_NEW(region, StoreItem, (size_t)count);
    if (!items)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < count; i++) {
        Status status =
            name_part(call, tensors[i].name, tensors[i].tensor, region, &items[i], error);
        if (status != STATUS_OK) {
            error_prefix(error, "key \"%.200s\" of the .safetensors file: ", tensors[i].name);
            return status;
        }
    }
    return commit(call, items, count, NULL, error);
}

static Status store_table(Call *call, CsvTable *table, Error *error) {
    TRY(csv_read(call_body(call), call->body_bytes, &call->csv, table, error));
    StoreItem items[3] = {{.name = call->name, .tensor = table->features, .persist = true}};
    int count = 1;
    if (table->labels.dtype != DTYPE_NONE)
        TRY(name_part(call, "y", table->labels, &table->region, &items[count++], error));
    if (table->classes.dtype != DTYPE_NONE)
        TRY(name_part(call, "classes", table->classes, &table->region, &items[count++], error));
    return commit(call, items, count, table, error);
}

static Status put_table(Call *call, Error *error) {
    if (strcmp(call->format, "csv") != 0)
        return INVALID(error, "format",
                       "there is no format \"%.40s\" to upload in; use csv, or leave it out for "
                       "those that are told by their content",
                       call->format);
    CsvTable table = {0};
    Status status = store_table(call, &table, error);
    csv_destroy(&table);
    return status;
}

/* A body that is no JSON array or object at all may well be a table. */
static Status read_json(const char *body, size_t bytes, Tensor *tensor, Error *error) {
    Status status = tensor_json_read(body, bytes, tensor, error);
    if (status == STATUS_INVALID_ARGUMENT && !strpbrk(body, "[{") && strpbrk(body, ",;\t"))
        error_prefix(error, "a table needs ?format=csv; read as JSON, ");
    return status;
}

static Status put_one(Call *call, Format format, Error *error) {
    StoreItem item = {.name = call->name, .persist = true};
    const char *body = call_body(call);
    if (call->header_length)
        TRY(tensor_binary_read(body, call->body_bytes, call->header_length, &item.tensor, error));
    else if (format == FORMAT_NPY)
        TRY(npy_read(body, call->body_bytes, &item.tensor, error));
    else
        TRY(read_json(body, call->body_bytes, &item.tensor, error));
    Status status = commit(call, &item, 1, NULL, error);
    tensor_release(&item.tensor);
    return status;
}

Status route_tensor_put(Call *call, Error *error) {
    TRY(store_check_name(call->name, error));
    if (call->format)
        return put_table(call, error);
    for (int i = 0; i < CSV_KEY_COUNT; i++)
        if (call->csv.values[i])
            return INVALID(error, csv_key_names[i], "%s is an option of tables; add format=csv",
                           csv_key_names[i]);
    if (call->body_bytes == 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the body is empty; send a JSON tensor, an .npy file or a .safetensors file");
    Format format;
    TRY(format_detect(call_body(call), call->body_bytes, &format, error));
    if (format != FORMAT_SAFETENSORS)
        return put_one(call, format, error);
    Region region = {0};
    Status status = put_safetensors(call, &region, error);
    region_destroy(&region);
    return status;
}

typedef Status (*TensorWriter)(Call *call, const Tensor *tensor, Error *error);

static Status write_json(Call *call, const Tensor *tensor, Error *error) {
    TRY(reply_reserve_text(&call->reply, tensor_json_bytes(tensor), error));
    tensor_json_write(&call->reply.text, call->name, tensor);
    text_add(&call->reply.text, "\n");
    return call_reply(call, CONTENT_JSON, error);
}

static Status write_binary(Call *call, const Tensor *tensor, Error *error) {
    TRY(tensor_binary_write(&call->reply, call->name, tensor, error));
    return call_reply(call, CONTENT_BINARY, error);
}

static Status write_npy(Call *call, const Tensor *tensor, Error *error) {
    Tensor payload;
    Status status = npy_write(tensor, &call->reply.text, &payload, error);
    if (status == STATUS_UNSUPPORTED) {
        error_prefix(error, "ask for ?format=binary or JSON, not npy: ");
        error_locate(error, "format");
    }
    TRY(status);
    status = reply_add_tensor(&call->reply, &payload, error);
    tensor_release(&payload);
    TRY(status);
    return call_reply(call, CONTENT_BINARY, error);
}

static TensorWriter find_writer(const char *format) {
    if (!format || strcmp(format, "json") == 0)
        return write_json;
    if (strcmp(format, "npy") == 0)
        return write_npy;
    return strcmp(format, "binary") == 0 ? write_binary : NULL;
}

Status route_tensor_get(Call *call, Error *error) {
    TensorWriter writer = find_writer(call->format);
    if (!writer)
        return INVALID(error, "format", "there is no format \"%.40s\"; use json, npy or binary",
                       call->format);
    const char *name = call->name;
    TRY(store_check_name(name, error));
    store_look(call->api->store);
    StoredTensor *stored;
    TRY(store_pin(call->api->store, call->owner, &name, 1, &stored, error));
    Tensor tensor;
    Status status = stored_read(stored, &tensor, error);
    stored_release(stored);
    TRY(status);
    status = writer(call, &tensor, error);
    tensor_release(&tensor);
    return status;
}

Status route_tensor_delete(Call *call, Error *error) {
    TRY(store_check_name(call->name, error));
    Text *text = &call->reply.text;
    text_add(text, "{\"deleted\":");
    json_write_string(text, call->name);
    text_add(text, "}\n");
    TRY(call_reply(call, CONTENT_JSON, error));
    return store_delete(call->api->store, call->owner, call->name, error);
}

Status route_tensor_list(Call *call, Error *error) {
    StoredTensor **pinned;
    int count;
    store_look(call->api->store);
    TRY(store_list(call->api->store, call->owner, &pinned, &count, error));
    Text *text = &call->reply.text;
    text_add(text, "{\"tensors\":[");
    for (int i = 0; i < count; i++) {
        write_entry(text, i, stored_info(pinned[i]));
        stored_release(pinned[i]);
    }
    free(pinned);
    text_add(text, "]}\n");
    return call_reply(call, CONTENT_JSON, error);
}
