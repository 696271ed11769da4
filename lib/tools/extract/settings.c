#include "tools/extract/settings.h"

#include "base/log.h"
#include "base/offenders.h"

static void make_even(const char *option, int *size_px)
{
    if (*size_px <= 0 || *size_px % 2 == 0)
        return;
    ++*size_px;
    firn_log_warning("--%s %d is odd, so %d is used", option, *size_px - 1, *size_px);
}

static void list_broken(const firn_rule *rules, firn_offenders *faults)
{
    for (; rules->message; rules++)
        if (rules->broken)
            firn_offenders_add(faults, "%s", rules->message);
}

static void check_extraction(const firn_extract_settings *s, firn_offenders *faults)
{
    const firn_filament_settings *helix = &s->helix;
    int sources = !!s->coordinate_list + !!s->coordinate_suffix + !!s->particles_path;
    const firn_rule rules[] = {
        {!s->micrographs_path, "--extract needs the micrographs: give --i"},
        {sources != 1,
         "give exactly one of --coord_list, --coord_suffix and --reextract_data_star"},
        {!s->particles_path && (s->recentre || s->reset_offsets),
         "--recenter and --reset_offsets need --reextract_data_star"},
        {s->recentre && s->reset_offsets, "--recenter and --reset_offsets exclude each other"},
        {!s->recentre && (s->centre_px[0] != 0 || s->centre_px[1] != 0 || s->centre_px[2] != 0),
         "--recenter_x, --recenter_y and --recenter_z need --recenter"},
        {s->box_px <= 0, "--extract needs the box: give --extract_size"},
        {s->premultiply && s->phase_flip, "--premultiply_ctf and --phase_flip exclude each other"},
        {s->ctf_box_px > 0 && s->ctf_box_px < s->box_px,
         "--premultiply_extract_size must be at least --extract_size"},
        {helix->tubes && !helix->enabled, "--helical_tubes needs --helix"},
        {helix->cut_into_segments && !helix->tubes,
         "--helical_cut_into_segments needs --helical_tubes"},
        {helix->cut_into_segments && !s->particles_path && helix->rise_angstrom <= 0,
         "--helical_cut_into_segments needs a positive --helical_rise"},
        {helix->enabled && s->finish.normalise && helix->outer_diameter_angstrom <= 0,
         "--norm with --helix needs a positive --helical_outer_diameter"},
        {0},
    };
    list_broken(rules, faults);
}

firn_status firn_extract_settings_check(firn_extract_settings *settings, firn_error *err)
{
    firn_finish_settings *finish = &settings->finish;
    bool operates = !settings->extract && settings->operate_on;
    const firn_rule rules[] = {
        {operates && (settings->helix.enabled || settings->premultiply || settings->phase_flip),
         "--helix, --premultiply_ctf and --phase_flip need --extract"},
        {operates && !settings->operate_out, "--operate_out needs a file's name"},
        {finish->normalise && !settings->helix.enabled && finish->background_radius_px < 0,
         "--norm needs --bg_radius; 0.375 of the final box is usual"},
        {!finish->normalise && (finish->white_dust_sigma > 0 || finish->black_dust_sigma > 0),
         "--white_dust and --black_dust need --norm"},
        {0},
    };
    firn_offenders faults = {0};
    if (settings->extract == !!settings->operate_on)
        firn_offenders_add(&faults, "give either --extract or --operate_on");
    if (settings->extract)
        check_extraction(settings, &faults);
    list_broken(rules, &faults);
    FIRN_TRY(firn_offenders_report(&faults, err, "the options must be corrected"));
    make_even("extract_size", &settings->box_px);
    make_even("premultiply_extract_size", &settings->ctf_box_px);
    make_even("scale", &finish->scale_px);
    make_even("window", &finish->window_px);
    return FIRN_OK;
}
