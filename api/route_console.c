/* The console: the page at /, and the files of api/console that it loads. */
#include "api/embed.h"
#include "api/routes.h"
#include "kernels/core/util.h"

EMBED(console_files, "api/console",
      "index.html icon.svg theme.css layout.css pictures.css main.js api.js catalogue.js "
      "charts.js dom.js editor.js examples.js format.js heatmap.js json.js key.js metrics.js "
      "monitor.js pictures.js recipes.js reply.js report.js signature.js snippet_c.js "
      "snippet_python.js snippets.js stored.js tasks.js upload.js workbench.js");

static const char *content_type(const char *name) {
    static const char *const TYPES[][2] = {
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    for (int i = 0; i < COUNT_OF(TYPES); i++)
        if (strcmp(strrchr(name, '.'), TYPES[i][0]) == 0)
            return TYPES[i][1];
    return NULL;
}

Status route_console(Call *call, Error *error) {
    text_add(&call->reply.text, embed_find(console_files, "index.html"));
    return call_reply(call, "text/html; charset=utf-8", error);
}

Status route_console_file(Call *call, Error *error) {
    const char *file = embed_find(console_files, call->name);
    if (!file || !content_type(call->name))
        return FAIL(error, STATUS_NOT_FOUND, "the console has no file \"%.100s\"; its page is at /",
                    call->name);
    text_add(&call->reply.text, file);
    return call_reply(call, content_type(call->name), error);
}
