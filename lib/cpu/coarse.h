/* Pass 1 of one thread: scores a group, selects each member's significant samples, and lists them.
 *
 * Scores come in blocks of some views by all shifts. The highest score of every block is noted, and
 * a block that may still matter is stored. One that finds no room is scored again when needed. */
#ifndef FIRN_CPU_COARSE_H
#define FIRN_CPU_COARSE_H

#include "cpu/global.h"
#include "cpu/local.h"
#include "cpu/significance.h"

typedef struct {
    float highest;
    int32_t stored_at; /* in blocks, or -1 */
} firn_block_note;

typedef struct {
    const firn_search_setup *setup;
    firn_group_member *members;
    const firn_panels *panels; /* or NULL, and then a group has one member */
    firn_global global;
    firn_local local;
    firn_work *work;

    int width, block_count;
    firn_buffer notes; /* [member][block] */
    float *fresh, *stored;
    int stored_count, most_stored;
} firn_coarse;

/* Strips are used if there are no panels. */
typedef struct {
    const firn_panels *panels;
    const firn_strips *strips;
    int group_size;
    firn_group_member *members;
    firn_frame_cache *frames;
    firn_work *work;
} firn_coarse_parts;

void firn_coarse_carve(const firn_search_setup *setup, const firn_coarse_parts *parts,
                       firn_carver *carver, firn_coarse *coarse);

/* Takes a member's operands, in the plane's order. Members come in rising order. */
void firn_coarse_pack(firn_coarse *coarse, int member, const firn_pixel_operand *by_pixel);

/* Sets each member's coarse selection. */
FIRN_NODISCARD firn_status firn_coarse_select(firn_coarse *coarse, int member_count,
                                              firn_selector *selector, firn_error *err);

/* A view at its best shift. */
typedef struct {
    firn_coarse_pose view;
    int32_t shift;
    float score;
} firn_sample;

/* After firn_coarse_select, lists up to `most` of a member's views, best first. Returns how many.
 */
int firn_coarse_best(firn_coarse *coarse, int member, int most, firn_sample *best);

/* Appends a member's rows from the view numbered *cursor on, which starts at 0. Returns false if
 * the rows filled up first; *cursor then says where to go on. Without oversampling the rows get
 * their scores too. */
bool firn_coarse_list(firn_coarse *coarse, int member, int64_t *cursor, firn_rows *rows);

#endif
