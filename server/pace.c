/* The kernel's counts show the bytes of a head or a reply, which libmicrohttpd keeps to itself.
 * Where a kernel lacks them they read as zero, and only the idle timeout is left for those two. */
#include "server/pace.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

void pace_enter(Pace *pace, Stage stage) {
    uint64_t turn = atomic_load_explicit(&pace->turn, memory_order_relaxed);
    turn += STAGE_COUNT - turn % STAGE_COUNT + stage;
    atomic_store_explicit(&pace->turn, turn, memory_order_relaxed);
}

void pace_note_body(Pace *pace, size_t bytes) {
    size_t total = atomic_load_explicit(&pace->body_bytes, memory_order_relaxed) + bytes;
    atomic_store_explicit(&pace->body_bytes, total, memory_order_relaxed);
}

static struct tcp_info read_counts(int socket) {
    struct tcp_info counts = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &counts, &(socklen_t){sizeof counts});
    return counts;
}

static void restart(Pace *pace, uint64_t mark, int64_t now_ns) {
    pace->mark = mark;
    pace->since_ns = now_ns;
}

static bool keeps_up(Pace *pace, uint64_t moved, bool is_excused, const PaceLimits *limits,
                     int64_t now_ns) {
    if (is_excused || moved - pace->mark >= limits->least_bytes)
        restart(pace, moved, now_ns);
    return now_ns - pace->since_ns < limits->patience_ns;
}

static Lag judge_next_head(Pace *pace, int socket, bool is_new, const PaceLimits *limits,
                           int64_t now_ns) {
    if (pace->head_has_begun && !is_new)
        return now_ns - pace->since_ns < limits->patience_ns ? LAG_NONE : LAG_HEAD;
    uint64_t received = read_counts(socket).tcpi_bytes_received;
    pace->head_has_begun = !is_new && received != pace->mark;
    if (is_new || pace->head_has_begun)
        restart(pace, received, now_ns);
    return now_ns - pace->since_ns < limits->idle_ns ? LAG_NONE : LAG_IDLE;
}

Lag pace_judge(Pace *pace, int socket, const PaceLimits *limits, int64_t now_ns, bool thoroughly) {
    uint64_t turn = pace->turn;
    Stage stage = (Stage)(turn % STAGE_COUNT);
    bool is_new = turn != pace->seen_turn || pace->since_ns == 0;
    bool is_idle = stage == STAGE_NEXT_HEAD && (is_new || !pace->head_has_begun);
    if (stage == STAGE_SERVER || (is_idle && !thoroughly))
        return LAG_NONE;
    pace->seen_turn = turn;
    if (stage == STAGE_NEXT_HEAD)
        return judge_next_head(pace, socket, is_new, limits, now_ns);
    if (stage == STAGE_FIRST_HEAD)
        return keeps_up(pace, 0, is_new, limits, now_ns) ? LAG_NONE : LAG_HEAD;
    if (stage == STAGE_BODY)
        return keeps_up(pace, pace->body_bytes, is_new, limits, now_ns) ? LAG_NONE : LAG_BODY;
    struct tcp_info counts = read_counts(socket);
    bool is_excused = is_new || counts.tcpi_notsent_bytes == 0;
    return keeps_up(pace, counts.tcpi_bytes_acked, is_excused, limits, now_ns) ? LAG_NONE
                                                                               : LAG_READER;
}
