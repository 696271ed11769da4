#include "tools/reconstruct/queue.h"

#include "base/alloc.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "base/sort.h"
#include "parallel/image_reports.h"

/* Ranks hear of each other's failures after this many particles each. */
enum { ROUND_PARTICLES = 2048 };

typedef struct {
    int64_t rank, id;
    int32_t kind;
} entry;

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    if (a->kind != b->kind)
        return a->kind > b->kind ? 1 : -1;
    if (a->rank != b->rank)
        return a->rank > b->rank ? 1 : -1;
    return FIRN_ORDER(a->id, b->id);
}

firn_status firn_queue_make(firn_views *views, firn_queue_order order, firn_queue *queue,
                            firn_error *err)
{
    const firn_particles *particles = views->particles;
    entry *entries = NULL;
    queue->count = particles->count;
    FIRN_TRY(FIRN_TAKE(&views->pool, queue->ids, queue->count, err));
    FIRN_TRY(FIRN_TAKE(&views->pool, queue->kinds, queue->count, err));
    FIRN_TRY(FIRN_ALLOCATE(entries, queue->count, err));
    for (int64_t i = 0; i < queue->count; i++) {
        int64_t id = particles->file_order[i];
        int32_t group = particles->optics_group[id];
        entries[i] = order == FIRN_BY_LINE ? (entry){particles->line[id], id, 0}
                     : order == FIRN_BY_GEOMETRY
                         ? (entry){i, id, particles->geometry_of_optics[group]}
                         : (entry){i, id, group};
    }
    qsort(entries, (size_t)queue->count, sizeof *entries, compare_entries);
    for (int64_t i = 0; i < queue->count; i++) {
        queue->ids[i] = entries[i].id;
        queue->kinds[i] = entries[i].kind;
    }
    free(entries);
    return FIRN_OK;
}

int64_t firn_queue_start(const firn_queue *queue, int rank, int rank_count)
{
    return (queue->count * rank + rank_count - 1) / rank_count;
}

static firn_status process_run(const firn_queue *queue, int64_t first, int64_t end,
                               firn_batch_sink *sink, firn_progress *progress, firn_error *err)
{
    while (first < end) {
        int count = 1;
        while (first + count < end && count < sink->batch_size &&
               queue->kinds[first + count] == queue->kinds[first])
            count++;
        FIRN_TRY(firn_pipeline_check_stop(err));
        FIRN_TRY(sink->add(sink, queue->ids + first, count, err));
        firn_progress_add(progress, count);
        first += count;
    }
    return FIRN_OK;
}

firn_status firn_queue_process(const firn_views *views, const firn_queue *queue, const char *label,
                               firn_team *team, firn_batch_sink *sink, firn_status ready,
                               firn_error *err)
{
    FIRN_TRY(team->agree(team, label, ready, err));
    FIRN_TRY(ready); /* which static analysis cannot see in agree */
    int64_t first = firn_queue_start(queue, team->rank, team->size);
    int64_t end = firn_queue_start(queue, team->rank + 1, team->size);
    int64_t longest = firn_queue_start(queue, 1, team->size);
    int64_t round = team->size > 1 ? ROUND_PARTICLES : longest;
    firn_progress progress;
    firn_progress_start(&progress, label, end - first);
    firn_status status = FIRN_OK;
    for (int64_t done = 0; done < longest && status == FIRN_OK; done += round) {
        int64_t from = first + done;
        status =
            process_run(queue, from, from + round < end ? from + round : end, sink, &progress, err);
        status = team->agree(team, label, status, err);
    }
    firn_progress_finish(&progress);
    if (views->images && firn_team_leads(team))
        status = firn_images_explain(views->images, status, err);
    FIRN_TRY(status);
    if (views->images)
        firn_team_report_backgrounds(team, views->images, false);
    if (views->contrast)
        FIRN_TRY(firn_team_check_contrast(team, views->particles, views->contrast, "the map", err));
    return team->agree(team, label, sink->finish ? sink->finish(sink, err) : FIRN_OK, err);
}
