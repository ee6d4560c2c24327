/* The forms in which a body gives a tensor: full, short, raw and stored. */
#include "api/json/form.h"

#include "api/json/data.h"
#include "api/json/field.h"

enum { NAME, DATATYPE, DIMS, DATA, PARAMETERS, MEMBER_COUNT };

static const Member MEMBERS[MEMBER_COUNT] = {
    [NAME] = {"name"}, [DATATYPE] = {"datatype", "dtype"}, [DIMS] = {"shape"},
    [DATA] = {"data"}, [PARAMETERS] = {"parameters"},
};

static Status read_shape(const json_t *value, Shape *shape, Error *error) {
    if (!json_is_array(value))
        return FIELD_WRONG(value, "shape", "a list of sizes like [2, 3]", error);
    if (json_array_size(value) > SHAPE_MAX_RANK)
        return INVALID(error, "shape", "the shape has %zu axes; the most is %d",
                       json_array_size(value), SHAPE_MAX_RANK);
    shape->rank = (int)json_array_size(value);
    for (int i = 0; i < shape->rank; i++) {
        Status status = field_integer(json_array_get(value, (size_t)i), "shape", 0, INT64_MAX,
                                      &shape->dims[i], error);
        if (status != STATUS_OK) {
            error_prefix(error, "each size in ");
            return status;
        }
    }
    Status status = shape_check(shape, error);
    if (status != STATUS_OK)
        error_locate(error, "shape");
    return status;
}

static Status read_parameters(json_t *parameters, TensorForm *form, Error *error) {
    static const Member SIZE = {"binary_data_size"};
    json_t *size;
    TRY(field_members(parameters, "a tensor's `parameters`", &SIZE, 1, &size, error));
    if (!size)
        return STATUS_OK;
    int64_t bytes = 0;
    TRY(field_integer(size, SIZE.name, 0, INT64_MAX, &bytes, error));
    form->kind = FORM_BINARY;
    form->binary_bytes = (size_t)bytes;
    return STATUS_OK;
}

static Status check_binary(const TensorForm *form, const json_t *data, Error *error) {
    if (data)
        return INVALID(error, "data", "a tensor has data or a binary_data_size, not both");
    if (form->dtype == DTYPE_NONE)
        return FIELD_WRONG(NULL, "datatype", "the type of the raw bytes, like \"FP32\"", error);
    if (!form->has_shape)
        return FIELD_WRONG(NULL, "shape", "the shape of the raw bytes, like [2, 3]", error);
    return STATUS_OK;
}

static bool find_data(const Document *document, const json_t *value, TensorForm *form) {
    const Cut *cut = document_data(document, value);
    if (!cut)
        return false;
    form->data = cut->text;
    form->outline = cut->outline;
    return true;
}

static Status read_full_form(const Document *document, json_t *value, TensorForm *form,
                             Error *error) {
    json_t *members[MEMBER_COUNT];
    TRY(field_members(value, "a tensor", MEMBERS, MEMBER_COUNT, members, error));
    TRY(field_string(members[NAME], "name", &form->name, error));
    TRY(field_dtype(members[DATATYPE], "datatype", &form->dtype, error));
    form->has_shape = members[DIMS] != NULL;
    if (form->has_shape)
        TRY(read_shape(members[DIMS], &form->shape, error));
    TRY_WITHIN(read_parameters(members[PARAMETERS], form, error), error, "parameters");
    if (form->kind == FORM_BINARY)
        return check_binary(form, members[DATA], error);
    if (!find_data(document, members[DATA], form))
        return FIELD_WRONG(members[DATA], "data", "a list of elements, flat or nested", error);
    return STATUS_OK;
}

static Status read_stored(const json_t *value, TensorForm *form, Error *error) {
    const char *text = json_string_value(value);
    if (!text || text[0] != '@') {
        field_explain_wrong(value, "a tensor",
                            "a number, a nested array, {\"datatype\", \"shape\", \"data\"}, "
                            "or \"@name\" for a stored one",
                            error);
        error->field[0] = '\0';
        return STATUS_INVALID_ARGUMENT;
    }
    form->kind = FORM_STORED;
    form->stored = text + 1;
    return STATUS_OK;
}

static Status read_from_form(json_t *value, TensorForm *form, Error *error) {
    enum { LABEL, FROM, UPDATE, PERSIST, BATCH, COUNT };
    static const Member KEYS[COUNT] = {{"name"}, {"from"}, {"update"}, {"persist"}, {"batch"}};
    json_t *members[COUNT];
    TRY(field_members(value, "an input that has `from`", KEYS, COUNT, members, error));
    TRY(field_string(members[LABEL], "name", &form->name, error));
    TRY(field_string(members[UPDATE], "update", &form->update, error));
    TRY(field_flag(members[PERSIST], "persist", &form->persist, error));
    TRY(field_integer(members[BATCH], "batch", 1, SHAPE_MAX_ELEMENTS, &form->batch, error));
    if (form->persist && !form->update)
        return INVALID(error, "persist", "persist needs `update`, the value to store");
    const char *from = json_string_value(members[FROM]);
    if (!from || from[0] != '@')
        return FIELD_WRONG(members[FROM], "from", "a stored tensor, like \"@name\"", error);
    return read_stored(members[FROM], form, error);
}

Status form_read(const Document *document, json_t *value, TensorForm *form, Error *error) {
    *form = (TensorForm){.kind = FORM_DATA};
    if (json_object_get(value, "from"))
        return read_from_form(value, form, error);
    if (json_is_object(value))
        TRY(read_full_form(document, value, form, error));
    else if (!find_data(document, value, form))
        return read_stored(value, form, error);
    if (form->kind == FORM_DATA && form->dtype == DTYPE_NONE && data_is_bool(form->data))
        form->dtype = DTYPE_BOOL;
    return STATUS_OK;
}

Status form_read_head(const Document *document, size_t bytes, TensorForm *form, Error *error) {
    *form = (TensorForm){.kind = FORM_BINARY, .binary_bytes = bytes};
    if (!json_is_object(document->root))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the JSON before the raw bytes must be like {\"datatype\": \"BF16\", "
                    "\"shape\": [2, 3]}");
    return read_full_form(document, document->root, form, error);
}

Status form_parse(const Document *document, const TensorForm *form, DType dtype, Tensor *tensor,
                  Error *error) {
    return data_read(document->text, form->data, form->outline, dtype,
                     form->has_shape ? &form->shape : NULL, tensor, error);
}
