/* One set of kernels. The build gives FIRN_KERNEL_SET, FIRN_LANES and the instruction set. */
#include "cpu/kernels/contribution.h"
#include "cpu/kernels/functions.h"
#include "cpu/kernels/observed.h"
#include "cpu/kernels/panel.h"
#include "cpu/kernels/peak.h"
#include "cpu/kernels/posed.h"
#include "cpu/kernels/screen.h"
#include "cpu/kernels/strip.h"
#include "cpu/kernels/tilts.h"
#include "cpu/kernels/trilinear.h"

#define TEXT_OF(name) #name
#define NAME_OF(name) TEXT_OF(name)
#define JOINED(prefix, name) prefix##name
#define SYMBOL_OF(name) JOINED(firn_kernels_, name)

const firn_kernels SYMBOL_OF(FIRN_KERNEL_SET) = {
    .name = NAME_OF(FIRN_KERNEL_SET),
    .lanes = LANES,
    .ctf = ctf_values,
    .phases = phase_ramp,
    .add_pixel_terms = add_pixel_terms,
    .sum_rings = sum_rings,
    .sum_phases = sum_phases,
    .fetch_terms = fetch_terms,
    .multiply_terms = multiply_terms,
    .combine_terms = combine_terms,
    .weigh = weigh,
    .fetch = fetch,
    .scatter = scatter,
    .spread = spread,
    .fetch_panel = fetch_panel,
    .panel_powers = panel_powers,
    .score_panel = score_panel,
    .mix = mix,
    .screen = screen,
    .fetch_strip = fetch_strip,
    .fetch_classes = fetch_classes,
    .join_lanes = join_lanes,
    .score_strip = score_strip,
    .add_contribution = add_contribution,
    .measure_peak = measure_peak,
    .damp = damp,
    .expose = expose,
    .shift_operands = shift_operands,
    .multiply_tiles = multiply_tiles,
    .fetch_ball = fetch_ball,
    .screen_ball = screen_ball,
};
