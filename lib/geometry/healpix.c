#include "geometry/healpix.h"

firn_vector firn_healpix_vector(int order, int32_t pixel)
{
    firn_direction d = firn_healpix_direction(order, pixel);
    return (firn_vector){d.sin_tilt * cos(d.rot_rad), d.sin_tilt * sin(d.rot_rad), d.cos_tilt};
}

static firn_vector vector_at(double cos_tilt, double rot_rad)
{
    double sin_tilt = sqrt((1 - cos_tilt) * (1 + cos_tilt));
    return (firn_vector){sin_tilt * cos(rot_rad), sin_tilt * sin(rot_rad), cos_tilt};
}

/* The most elongated pixel is the first of the ring on the border of the polar cap. */
double firn_healpix_radius_rad(int order)
{
    double side = ldexp(1, order), inwards = 1 - 1 / side;
    return firn_vector_angle_rad(vector_at(2.0 / 3, FIRN_PI / (4 * side)),
                                 vector_at(1 - inwards * inwards / 3, 0));
}

firn_ring firn_healpix_ring(int order, int number)
{
    int side = 1 << order, from_pole = number < 2 * side ? number : 4 * side - number;
    bool polar = from_pole < side;
    double steps = (double)from_pole / side;
    double drop = polar ? steps * steps / 3 : 1 - 2 * (2 - steps) / 3; /* 1 - |cos tilt| */
    return (firn_ring){.order = order,
                       .number = number,
                       .quarter = polar ? from_pole : side,
                       .phase = polar || (number - side) % 2 == 0 ? 0.5 : 0,
                       .cos_tilt = number < 2 * side ? 1 - drop : drop - 1,
                       .sin_tilt = sqrt(drop * (2 - drop))};
}

double firn_healpix_ring_at(int order, double tilt_rad)
{
    double side = 1 << order, z = cos(tilt_rad);
    if (fabs(z) <= 2.0 / 3)
        return side * (2 - 1.5 * z);
    double from_pole = side * sqrt(3 * (1 - fabs(z)));
    return z > 0 ? from_pole : 4 * side - from_pole;
}

/* Moves bit i of a 16-bit number to bit 2 i. */
static int32_t spread_bits(int32_t bits)
{
    bits = (bits | bits << 8) & 0x00ff00ff;
    bits = (bits | bits << 4) & 0x0f0f0f0f;
    bits = (bits | bits << 2) & 0x33333333;
    return (bits | bits << 1) & 0x55555555;
}

int32_t firn_ring_pixel(const firn_ring *ring, int position)
{
    int order = ring->order, side = 1 << order, face, x, y;
    if (ring->quarter < side) {
        bool north = ring->number < side;
        int along = position % ring->quarter, back = ring->quarter - 1 - along;
        face = position / ring->quarter + (north ? 0 : 8);
        x = north ? side - 1 - back : along;
        y = north ? side - 1 - along : back;
    } else {
        /* In the belt, pixel borders are two families of straight lines in (rot, cos tilt). */
        int half_steps = 2 * position + (ring->phase > 0), below_cap = ring->number - side;
        int rising = (half_steps + below_cap) / 2;
        int falling = (half_steps - below_cap + 2 * side) / 2;
        int rising_face = rising >> order, falling_face = falling >> order;
        if (rising_face == falling_face)
            face = 4 + rising_face % 4;
        else
            face = rising_face < falling_face ? rising_face % 4 : 8 + falling_face % 4;
        x = falling & (side - 1);
        y = side - 1 - (rising & (side - 1));
    }
    return face << (2 * order) | spread_bits(x) | spread_bits(y) << 1;
}
