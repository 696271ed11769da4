/* The scores of a pass 1 without panels. A particle's candidates, class by class, are cut into
 * octets, or each is an octet of classes (cpu/class_lanes.h). In a global search the candidates are
 * the whole grid. */
#ifndef FIRN_CPU_LOCAL_H
#define FIRN_CPU_LOCAL_H

#include "cpu/setup/axes.h"
#include "cpu/strips.h"

typedef struct {
    firn_strip_queue queue;
    int32_t *all_shifts;
} firn_local;

void firn_local_carve(const firn_strips *strips, firn_frame_cache *frames, firn_work *work,
                      firn_carver *carver, firn_local *local);

/* A run is the consecutive octets of one class, or of one block of classes. */
typedef struct {
    int run_count, run_length;
} firn_local_shape;

firn_local_shape firn_local_shape_of(const firn_local *local, const firn_group_member *member);

bool firn_local_searches(const firn_local *local, const firn_group_member *member, int run);

/* A prior of -INFINITY pads an octet. */
firn_coarse_pose firn_local_view(const firn_local *local, const firn_group_member *member,
                                 int octet, int lane);

/* For at most FIRN_QUEUED_OCTETS: writes scores as [octet][shift][lane], and the highest of each.
 */
void firn_local_score(firn_local *local, const firn_group_member *member, int first_octet,
                      int octet_count, float *scores, float *highest);

#endif
