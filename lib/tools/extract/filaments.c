#include <inttypes.h>

#include "base/alloc.h"
#include "base/math.h"
#include "io/mrc.h"
#include "tools/extract/pick_lines.h"

typedef struct {
    double x, y;
} point;

typedef struct {
    point place;
    int64_t filament;
    double psi_deg, track_px;
} segment;

typedef struct {
    segment *items;
    int64_t count;
} segment_list;

/* Segments closer than this would be the same pixels. */
static const double least_step_px = 0.5;

double firn_pick_psi_deg(double dx, double dy)
{
    return 0.0 - atan2(dy, dx) / FIRN_RAD_PER_DEG;
}

static firn_status add_segment(segment_list *list, segment item, firn_error *err)
{
    FIRN_TRY(FIRN_GROW(list->items, list->count, err));
    list->items[list->count++] = item;
    return FIRN_OK;
}

/* Without cutting, a tube is one segment at its middle. margin_px stays free at each end. */
static firn_status cut_tube(point start, point end, double margin_px, double step_px,
                            int64_t filament, segment_list *list, firn_error *err)
{
    double dx = end.x - start.x, dy = end.y - start.y, length = hypot(dx, dy);
    segment item = {{start.x + dx / 2, start.y + dy / 2}, filament, firn_pick_psi_deg(dx, dy), 0};
    if (step_px == 0 && (length == 0 || !isfinite(length)))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "tube %" PRId64 " is %g pixels long, and so has no direction", filament,
                         length);
    if (step_px == 0)
        return add_segment(list, item, err);
    if (!(length <= 2 * FIRN_LARGEST_MICROGRAPH))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "tube %" PRId64 " is %g pixels long, which no micrograph is", filament,
                         length);
    /* RELION starts a hundredth of a step from the end. */
    for (int i = 0; margin_px + (i + 0.01) * step_px <= length - margin_px; i++) {
        double fraction = (margin_px + (i + 0.01) * step_px) / length;
        item.place = (point){start.x + fraction * dx, start.y + fraction * dy};
        item.track_px = i * step_px;
        FIRN_TRY(add_segment(list, item, err));
    }
    return FIRN_OK;
}

static point place_of(const firn_pick_line *line)
{
    return (point){line->fields[0], line->fields[1]};
}

static point middle(point a, point b)
{
    return (point){(a.x + b.x) / 2, (a.y + b.y) / 2};
}

static firn_status cut_between_ends(const firn_pick_line *lines, int64_t count, bool boxes,
                                    double step_px, segment_list *list, firn_error *err)
{
    if (count % 2 != 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "line %" PRId64 " starts a tube that has no end; --helical_tubes takes "
                         "pairs of points",
                         lines[count - 1].line);
    for (const firn_pick_line *pair = lines; pair < lines + count; pair += 2) {
        if (boxes && (pair[0].field_count < 5 || pair[0].fields[4] != -1 ||
                      pair[1].fields[4] != -2 || pair[0].fields[2] < 0))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %" PRId64 ": the ends of a tube are 'x y width width -1' and "
                             "'x y width width -2'",
                             pair->line);
        double half = boxes ? pair->fields[2] / 2 : 0;
        point start = {pair[0].fields[0] + half, pair[0].fields[1] + half};
        point end = {pair[1].fields[0] + half, pair[1].fields[1] + half};
        FIRN_TRY(cut_tube(start, end, half, step_px, (pair - lines) / 2 + 1, list, err));
    }
    return FIRN_OK;
}

/* A tube runs from the middle of its first two corners to that of the next two. A fifth line may
 * close the outline. */
static firn_status cut_within_corners(const firn_pick_line *lines, int64_t count, double step_px,
                                      segment_list *list, firn_error *err)
{
    for (int64_t first = 0, end = 0, filament = 1; first < count; first = end, filament++) {
        const firn_pick_line *corners = lines + first;
        while (end < count && lines[end].heading_count == corners->heading_count)
            end++;
        if (corners->heading_count == 0 || (end - first != 4 && end - first != 5))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %" PRId64 ": a tube is a line 'Box N' and then its four corners",
                             corners->line);
        FIRN_TRY(cut_tube(middle(place_of(corners), place_of(corners + 1)),
                          middle(place_of(corners + 2), place_of(corners + 3)), 0, step_px,
                          filament, list, err));
    }
    return FIRN_OK;
}

/* EMAN heads each filament with its ends. In Ximdisp's format a new angle starts a filament. */
static firn_status follow_segments(const firn_pick_line *lines, int64_t count, bool by_heading,
                                   segment_list *list, firn_error *err)
{
    segment last = {0};
    for (const firn_pick_line *line = lines; line < lines + count; line++) {
        if (by_heading ? line->heading_count == 0 : line->field_count < 3)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %" PRId64 ": a segment needs %s; for the ends of tubes, give "
                             "--helical_tubes",
                             line->line,
                             by_heading ? "a line '#helix: (x, y),(x, y)' above it"
                                        : "x, y and an angle");
        segment item = {place_of(line), line->heading_count, line->filament_psi_deg, 0};
        if (!by_heading) {
            item.psi_deg = -line->fields[2];
            item.filament = last.filament + (line == lines || item.psi_deg != last.psi_deg);
        }
        if (item.filament == last.filament)
            item.track_px =
                last.track_px + hypot(item.place.x - last.place.x, item.place.y - last.place.y);
        FIRN_TRY(add_segment(list, item, err));
        last = item;
    }
    return FIRN_OK;
}

static firn_status list_segments(const firn_pick_line *lines, int64_t count,
                                 firn_pick_format format, const firn_filament_settings *helix,
                                 double pixel_angstrom, segment_list *list, firn_error *err)
{
    if (!helix->tubes)
        return follow_segments(lines, count, format == FIRN_PICKS_EMAN, list, err);
    double step_px =
        helix->cut_into_segments ? helix->unit_count * helix->rise_angstrom / pixel_angstrom : 0;
    if (helix->cut_into_segments && step_px < least_step_px)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "segments would lie %g pixels apart; raise --helical_nr_asu", step_px);
    return format == FIRN_PICKS_OUTLINES
               ? cut_within_corners(lines, count, step_px, list, err)
               : cut_between_ends(lines, count, format == FIRN_PICKS_EMAN, step_px, list, err);
}

static firn_status set_flip_ratios(const firn_filament_settings *helix, firn_table *table,
                                   firn_error *err)
{
    for (int64_t row = 0; row < firn_table_row_count(table); row++)
        firn_table_set_real(table, "rlnAnglePsiFlipRatio", row, helix->bimodal ? 0.5 : 0);
    return firn_table_check(table, err);
}

firn_status firn_filaments_make(const firn_pick_line *lines, int64_t line_count,
                                firn_pick_format format, const firn_filament_settings *helix,
                                double pixel_angstrom, firn_table **out, firn_error *err)
{
    *out = NULL;
    segment_list list = {0};
    firn_status status =
        list_segments(lines, line_count, format, helix, pixel_angstrom, &list, err);
    if (status == FIRN_OK)
        status = firn_table_create_loop("images", list.count, out, err);
    for (int64_t row = 0; status == FIRN_OK && row < list.count; row++) {
        const segment *item = &list.items[row];
        firn_table_set_real(*out, "rlnCoordinateX", row, item->place.x);
        firn_table_set_real(*out, "rlnCoordinateY", row, item->place.y);
        firn_table_set_integer(*out, "rlnHelicalTubeID", row, item->filament);
        firn_table_set_real(*out, "rlnAngleTiltPrior", row, 90);
        firn_table_set_real(*out, "rlnAnglePsiPrior", row, item->psi_deg);
        firn_table_set_real(*out, "rlnHelicalTrackLengthAngst", row,
                            item->track_px * pixel_angstrom);
    }
    free(list.items);
    return status == FIRN_OK ? set_flip_ratios(helix, *out, err) : status;
}

firn_status firn_filaments_complete(const firn_filament_settings *helix, double pixel_angstrom,
                                    firn_table *table, firn_error *err)
{
    const char *track = "rlnHelicalTrackLengthAngst";
    if (firn_table_has(table, "rlnHelicalTrackLength") && !firn_table_has(table, track)) {
        double *lengths = NULL;
        FIRN_TRY(firn_table_rename_column(table, "rlnHelicalTrackLength", track, err));
        FIRN_TRY(firn_table_edit_reals(table, track, &lengths, err));
        for (int64_t row = 0; row < firn_table_row_count(table); row++)
            lengths[row] *= pixel_angstrom;
    }
    const char *const needed[] = {"rlnHelicalTubeID", "rlnAngleTiltPrior", "rlnAnglePsiPrior",
                                  track, NULL};
    FIRN_TRY(firn_table_require_finite(table, needed, NULL, err));
    for (size_t c = 0; needed[c]; c++)
        if (!firn_table_has(table, needed[c]))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "segments need the column %s; for the ends of tubes, give "
                             "--helical_tubes",
                             needed[c]);
    return set_flip_ratios(helix, table, err);
}
