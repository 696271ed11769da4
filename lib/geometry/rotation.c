#include "geometry/rotation.h"

/* Below this sine of the tilt, rot and psi cannot be told apart. */
#define POLE_SINE 1e-9

firn_matrix firn_euler_to_matrix(firn_euler angles)
{
    double rot = angles.rot_deg * FIRN_RAD_PER_DEG, tilt = angles.tilt_deg * FIRN_RAD_PER_DEG;
    double psi = angles.psi_deg * FIRN_RAD_PER_DEG;
    return firn_euler_matrix(cos(rot), sin(rot), cos(tilt), sin(tilt), cos(psi), sin(psi));
}

firn_euler firn_matrix_to_euler(const firn_matrix *a)
{
    double sin_tilt = sqrt(a->m[2][0] * a->m[2][0] + a->m[2][1] * a->m[2][1]);
    if (sin_tilt < POLE_SINE) {
        bool north = a->m[2][2] > 0;
        double psi = atan2(a->m[0][1], a->m[1][1]) / FIRN_RAD_PER_DEG;
        return (firn_euler){0, north ? 0 : 180, psi};
    }
    return (firn_euler){atan2(a->m[2][1], a->m[2][0]) / FIRN_RAD_PER_DEG,
                        atan2(sin_tilt, a->m[2][2]) / FIRN_RAD_PER_DEG,
                        atan2(a->m[1][2], -a->m[0][2]) / FIRN_RAD_PER_DEG};
}

firn_vector firn_viewing_direction(double rot_deg, double tilt_deg)
{
    double rot = rot_deg * FIRN_PI / 180, tilt = tilt_deg * FIRN_PI / 180;
    return (firn_vector){sin(tilt) * cos(rot), sin(tilt) * sin(rot), cos(tilt)};
}

double firn_wrap_deg(double angle_deg)
{
    return fabs(angle_deg) <= 180 ? angle_deg : remainder(angle_deg, 360);
}

firn_matrix firn_matrix_identity(void)
{
    return (firn_matrix){{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
}

firn_matrix firn_matrix_transpose(const firn_matrix *a)
{
    firn_matrix transposed;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            transposed.m[i][j] = a->m[j][i];
    return transposed;
}

firn_vector firn_matrix_apply(const firn_matrix *a, firn_vector v)
{
    return (firn_vector){firn_vector_dot(firn_matrix_row(a, 0), v),
                         firn_vector_dot(firn_matrix_row(a, 1), v),
                         firn_vector_dot(firn_matrix_row(a, 2), v)};
}

firn_matrix firn_axis_rotation(firn_vector axis, double angle_rad)
{
    double length = sqrt(firn_vector_dot(axis, axis));
    double x = axis.x / length, y = axis.y / length, z = axis.z / length;
    double c = cos(angle_rad), s = sin(angle_rad), t = 1 - c;
    return (firn_matrix){{{t * x * x + c, t * x * y - s * z, t * x * z + s * y},
                          {t * x * y + s * z, t * y * y + c, t * y * z - s * x},
                          {t * x * z - s * y, t * y * z + s * x, t * z * z + c}}};
}

double firn_matrix_difference(const firn_matrix *a, const firn_matrix *b)
{
    double largest = 0;
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 3; j++) {
            double difference = fabs(a->m[i][j] - b->m[i][j]);
            largest = difference <= largest ? largest : difference;
        }
    }
    return largest;
}

double firn_vector_angle_rad(firn_vector a, firn_vector b)
{
    /* From the shorter of the chords to b and to -b, where asin is well conditioned. */
    double sign = firn_vector_dot(a, b) >= 0 ? 1 : -1;
    firn_vector chord = {a.x - sign * b.x, a.y - sign * b.y, a.z - sign * b.z};
    double angle = 2 * asin(sqrt(firn_vector_dot(chord, chord)) / 2);
    return sign > 0 ? angle : FIRN_PI - angle;
}
