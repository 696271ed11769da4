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

static void refuse_if(bool wrong, firn_offenders *faults, const char *fault)
{
    if (wrong)
        firn_offenders_add(faults, "%s", fault);
}

static void check_sources(const firn_extract_settings *s, firn_offenders *faults)
{
    int sources = !!s->coordinate_list + !!s->coordinate_suffix + !!s->particles_path;
    refuse_if(!s->micrographs_path, faults, "--extract needs the micrographs: give --i");
    refuse_if(sources != 1, faults,
              "give exactly one of --coord_list, --coord_suffix and --reextract_data_star");
    refuse_if(!s->particles_path && (s->recentre || s->reset_offsets), faults,
              "--recenter and --reset_offsets need --reextract_data_star");
    refuse_if(s->recentre && s->reset_offsets, faults,
              "--recenter and --reset_offsets exclude each other");
    refuse_if(!s->recentre &&
                  (s->centre_px[0] != 0 || s->centre_px[1] != 0 || s->centre_px[2] != 0),
              faults, "--recenter_x, --recenter_y and --recenter_z need --recenter");
}

static void check_cutting(const firn_extract_settings *s, firn_offenders *faults)
{
    refuse_if(s->box_px <= 0, faults, "--extract needs the box: give --extract_size");
    refuse_if(s->premultiply && s->phase_flip, faults,
              "--premultiply_ctf and --phase_flip exclude each other");
    refuse_if(s->ctf_box_px > 0 && s->ctf_box_px < s->box_px, faults,
              "--premultiply_extract_size must be at least --extract_size");
}

static void check_helix(const firn_extract_settings *s, firn_offenders *faults)
{
    const firn_filament_settings *helix = &s->helix;
    refuse_if(helix->tubes && !helix->enabled, faults, "--helical_tubes needs --helix");
    refuse_if(helix->cut_into_segments && !helix->tubes, faults,
              "--helical_cut_into_segments needs --helical_tubes");
    refuse_if(helix->cut_into_segments && !s->particles_path && helix->rise_angstrom <= 0, faults,
              "--helical_cut_into_segments needs a positive --helical_rise");
    refuse_if(helix->enabled && s->finish.normalise && helix->outer_diameter_angstrom <= 0, faults,
              "--norm with --helix needs a positive --helical_outer_diameter");
}

firn_status firn_extract_settings_check(firn_extract_settings *settings, firn_error *err)
{
    firn_finish_settings *finish = &settings->finish;
    firn_offenders faults = {0};
    refuse_if(settings->extract == !!settings->operate_on, &faults,
              "give either --extract or --operate_on");
    if (settings->extract) {
        check_sources(settings, &faults);
        check_cutting(settings, &faults);
        check_helix(settings, &faults);
    } else if (settings->operate_on) {
        refuse_if(settings->helix.enabled || settings->premultiply || settings->phase_flip, &faults,
                  "--helix, --premultiply_ctf and --phase_flip need --extract");
        refuse_if(!settings->operate_out, &faults, "--operate_out needs a file's name");
    }
    refuse_if(finish->normalise && !settings->helix.enabled && finish->background_radius_px < 0,
              &faults, "--norm needs --bg_radius; 0.375 of the final box is usual");
    refuse_if(!finish->normalise && (finish->white_dust_sigma > 0 || finish->black_dust_sigma > 0),
              &faults, "--white_dust and --black_dust need --norm");
    FIRN_TRY(firn_offenders_report(&faults, err, "the options must be corrected"));
    make_even("extract_size", &settings->box_px);
    make_even("premultiply_extract_size", &settings->ctf_box_px);
    make_even("scale", &finish->scale_px);
    make_even("window", &finish->window_px);
    return FIRN_OK;
}
