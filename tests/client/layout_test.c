/* What programs that are already built rely on. A later release may add lines here, and change
 * none. The offsets are those of 64-bit systems. */
#include <assert.h>
#include <tensorpost.h>

#define AT(type, member, offset) \
    static_assert(sizeof(void *) != 8 || offsetof(type, member) == (offset), #member " has moved")

AT(tp_error, message, 24);
AT(tp_error, may_have_run, 52);
AT(tp_tensor, data, 48);
AT(tp_tensor, persistent, 64);
AT(tp_progress, call_context, 48);
AT(tp_job, progress, 16);
AT(tp_step, time_us, 56);
AT(tp_report, total_us, 64);
AT(tp_report, steps, 136);
AT(tp_report, warnings, 176);

static_assert(sizeof(tp_strings) == 2 * sizeof(void *), "tp_strings is final");
static_assert(sizeof(tp_status) == 4 && sizeof(tp_datatype) == 4 && sizeof(tp_job_state) == 4,
              "enums have 32 bits");
static_assert(TP_STOPPED == 7 && TP_FP8E5M2 == 19 && TP_JOB_CANCELLED == 4 && TP_JOB_ID_BYTES == 64,
              "constants keep their values");
