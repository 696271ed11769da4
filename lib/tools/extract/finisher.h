/* From a cut-out box to a particle: rescaling, window, dust, normalisation and contrast. Each
 * thread needs a finisher of its own. */
#ifndef FIRN_TOOLS_EXTRACT_FINISHER_H
#define FIRN_TOOLS_EXTRACT_FINISHER_H

#include "base/random.h"
#include "tools/extract/settings.h"
#include "volume/resample.h"

typedef struct {
    const firn_finish_settings *settings;
    int box_px, final_px;
    firn_fourier *from, *to;
    float *scaled, *windowed;
    uint8_t *background; /* 0 or 1 for each pixel of the final box */
    int64_t flat_count;  /* images whose background was constant, and which were left unscaled */
} firn_finisher;

/* The background is what lies outside the settings' circle, unless by_band is set. Borrows the
 * settings. The caller releases *finisher, also after a failure. */
FIRN_NODISCARD firn_status firn_finisher_start(const firn_finish_settings *settings, int box_px,
                                               bool by_band, firn_finisher *finisher,
                                               firn_error *err);

void firn_finisher_release(firn_finisher *finisher); /* accepts {0} */

/* Makes the background what lies outside a filament, whose radius is in pixels of the final box. */
void firn_finisher_set_band(firn_finisher *finisher, double radius_px, double psi_deg);

/* Uses up the image, which is finite. The result is valid until the next call. Dust is replaced
 * with the draws of the key. */
const float *firn_finisher_apply(firn_finisher *finisher, float *image, firn_draw_key key);

/* Warns of the flat_count of all finishers together, unless it is 0. */
void firn_finisher_warn_of_flat(int64_t count);

#endif
