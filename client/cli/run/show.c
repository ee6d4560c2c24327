/* Arrays, laid out much as NumPy does. */
#include "client/cli/run/show.h"

#include <math.h>
#include <string.h>

#include "client/cli/files/element.h"
#include "client/cli/json.h"
#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/run/ranking.h"
#include "client/cli/terminal.h"
#include "kernels/core/shape.h"
#include "kernels/core/util.h"

enum { WHOLE_ELEMENTS = 200, EDGE = 3, STEP_ELEMENTS = 8 };

typedef struct Layout {
    Elements elements;
    bool is_abridged;
    bool only_measures; /* the first pass finds the widest element */
    size_t width, line_width;
    Text line, cell;
} Layout;

static void end_line(Layout *layout, size_t indent) {
    if (!layout->only_measures)
        SAY("%s\n", text_string(&layout->line));
    process_heed_interrupt();
    layout->line.length = 0;
    text_printf(&layout->line, "%*s", (int)indent, "");
}

static void lay_element(Layout *layout, size_t index) {
    layout->cell.length = 0;
    element_write(&layout->cell, &layout->elements, index, NOTATION_BRIEF);
    const tp_tensor *tensor = layout->elements.tensor;
    bool has_rows = tensor->rank > 1 && tensor->count > (size_t)tensor->shape[tensor->rank - 1];
    if (layout->only_measures && has_rows)
        layout->width = max_size(layout->width, layout->cell.length);
    text_printf(&layout->line, "%*s", (int)layout->width, text_string(&layout->cell));
}

static void lay_separator(Layout *layout, size_t axis) {
    size_t rank = layout->elements.tensor->rank;
    text_add(&layout->line, ",");
    size_t needed = max_size(layout->width, layout->cell.length) + rank + 2;
    if (axis + 1 == rank && layout->line.length + needed < layout->line_width) {
        text_add(&layout->line, " ");
        return;
    }
    end_line(layout, axis + 2 < rank ? 0 : axis + 1);
    if (axis + 2 < rank)
        end_line(layout, axis + 1);
}

/* `index` counts the blocks of this depth that come before. */
static void lay_block(Layout *layout, size_t axis, size_t index) {
    const tp_tensor *tensor = layout->elements.tensor;
    if (axis == tensor->rank) {
        lay_element(layout, index);
        return;
    }
    size_t size = (size_t)tensor->shape[axis], edge = axis + 2 < tensor->rank ? 1 : EDGE;
    text_add(&layout->line, "[");
    for (size_t i = 0; i < size; i++) {
        if (i > 0)
            lay_separator(layout, axis);
        if (layout->is_abridged && i == edge && size > 2 * edge + (edge > 1)) {
            text_add(&layout->line, "...");
            i = size - edge - 1;
        } else {
            lay_block(layout, axis + 1, index * size + i);
        }
    }
    text_add(&layout->line, "]");
}

static void show_range(const tp_tensor *tensor) {
    double least = INFINITY, most = -INFINITY, sum = 0;
    size_t gaps = 0;
    for (size_t i = 0; i < tensor->count; i++) {
        double value = element_value(tensor, i);
        gaps += isnan(value) != 0;
        least = fmin(least, value);
        most = fmax(most, value);
        sum += isnan(value) ? 0 : value;
    }
    if (gaps == tensor->count)
        say_to(stdout, STYLE_FAINT, "all NaN\n");
    else
        say_to(stdout, STYLE_FAINT, "min %.6g, mean %.6g, max %.6g%s\n", least,
               sum / (double)(tensor->count - gaps), most,
               gaps ? printed(", and %zu NaN", gaps) : "");
}

static void show_array(const tp_tensor *tensor) {
    if (tensor->count == 0 || tensor->rank > SHAPE_MAX_RANK)
        return;
    Layout layout = {{tensor},
                     tensor->count > WHOLE_ELEMENTS && !option_is_set(OPTION_ALL),
                     .line_width = (size_t)terminal_width(stdout)};
    for (int pass = 0; pass < 2; pass++) {
        layout.only_measures = pass == 0;
        lay_block(&layout, 0, 0);
        end_line(&layout, 0);
    }
    text_destroy(&layout.line);
    text_destroy(&layout.cell);
    if (layout.is_abridged && elements_are_real(tensor))
        show_range(tensor);
}

static void show_heading(const tp_tensor *tensor, const char *file) {
    Text shape = {0};
    write_shape(&shape, tensor, ", ");
    say_to(stdout, STYLE_STRONG, "%s", tensor->name);
    say_to(stdout, STYLE_FAINT, "  %s %s", tp_datatype_name(tensor->datatype), own_text(&shape));
    if (tensor->stored)
        SAY("  stored as @%s", tensor->stored);
    else if (file)
        SAY("  written to %s", file);
    SAY("\n");
}

static bool is_circuit(const tp_result *result) {
    if (!result)
        return false;
    const json_t *reply = json_of_result(result);
    reply = tp_result_job(result) ? json_object_get(reply, "result") : reply;
    return strcmp(json_text_at(reply, "model_name"), "Circuit") == 0;
}

void show_tensors(Tensors tensors, const char *const *files, const tp_result *result) {
    bool is_quantum = is_circuit(result) && !top_option(), needs_gap = false;
    for (size_t i = 0; i < tensors.count; i++) {
        const tp_tensor *tensor = tensors.items[i];
        bool has_values = (tensor->data && !files[i]) || top_applies(tensor);
        if (!has_values && option_is_set(OPTION_QUIET))
            continue;
        if (needs_gap || (i > 0 && has_values))
            SAY("\n");
        needs_gap = has_values;
        if (is_quantum && has_values && i + 1 < tensors.count && !files[i + 1] &&
            show_counts(tensor, tensors.items[i + 1])) {
            i++;
            continue;
        }
        show_heading(tensor, files[i]);
        if (has_values && !show_top(tensor) && !(is_quantum && show_state(tensor)))
            show_array(tensor);
    }
}

void show_step(int64_t step, const tp_result *outputs) {
    Text line = {0};
    for (size_t i = 0; i < tp_result_count(outputs); i++) {
        const tp_tensor *tensor = tp_result_tensor(outputs, i);
        Elements elements = {tensor};
        size_t count = tensor->data ? tensor->count : 0;
        size_t shown = option_is_set(OPTION_ALL) ? count : min_size(count, STEP_ELEMENTS);
        text_printf(&line, "  %s %s", tensor->name, count == 1 ? "" : "[");
        for (size_t j = 0; j < shown; j++) {
            text_add(&line, j ? ", " : "");
            element_write(&line, &elements, j, NOTATION_BRIEF);
        }
        text_add(&line, count == 1 ? "" : shown < count ? ", ...]" : "]");
    }
    say_to(stdout, STYLE_FAINT, "step %lld", (long long)step);
    SAY("%s\n", text_string(&line));
    text_destroy(&line);
}
