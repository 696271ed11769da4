#include "report/plot/ramp.h"

uint32_t firn_ramp_rgb(firn_ramp ramp, double shade)
{
    static const uint32_t stops[][FIRN_RAMP_STOPS] = {
        [FIRN_RAMP_DARK_LIGHT] = {0x261C5C, 0x345296, 0x228C96, 0x5CC068, 0xFAE63C},
        [FIRN_RAMP_BLUE_RED] = {0x3060E8, 0x78C0F8, 0xF8F4E0, 0xFCAC58, 0xE03430},
    };
    if (!(shade > 0) || shade >= 1)
        return stops[ramp][shade >= 1 ? FIRN_RAMP_STOPS - 1 : 0];
    double place = shade * (FIRN_RAMP_STOPS - 1);
    int stop = (int)place;
    uint32_t rgb = 0;
    for (int shift = 16; shift >= 0; shift -= 8) {
        double from = stops[ramp][stop] >> shift & 255, to = stops[ramp][stop + 1] >> shift & 255;
        rgb = rgb << 8 | (uint32_t)(from + (place - stop) * (to - from));
    }
    return rgb;
}
