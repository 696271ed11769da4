/* What the fits of methods/ctf/fit.h are asked for, and what they work on. */
#ifndef FIRN_METHODS_CTF_REQUEST_H
#define FIRN_METHODS_CTF_REQUEST_H

#include "backend/backend.h"
#include "geometry/rotation.h"
#include "io/particles/particles.h"
#include "parallel/team.h"

/* Shells with a lower FSC are not used. */
#define FIRN_CTF_LEAST_FSC 0.143

/* The letters of RELION's --fit_mode. */
typedef enum {
    FIRN_CTF_FIXED = 'f',
    FIRN_CTF_BY_PARTICLE = 'p',
    FIRN_CTF_BY_MICROGRAPH = 'm',
} firn_ctf_scope;

/* The resolutions that a fit uses. */
typedef struct {
    double lowest_angstrom;
    double gap_angstrom[2]; /* a ring to leave out, between two positive values in any order */
} firn_ctf_band;

/* The values of the particles. */
typedef struct {
    firn_ctf_scope phase_shift, defocus, astigmatism, spherical_aberration;
    firn_ctf_band band;
    double range_angstrom; /* of the search in defocus, to either side */
    int iteration_limit;
    /* The deviation of the particles' true defoci from the listed ones. 0 has it estimated, and a
     * negative value means no prior. */
    double spread_angstrom;
} firn_ctf_defocus_request;

/* B-factors and scales. */
typedef struct {
    firn_ctf_scope scope;
    firn_ctf_band band;
    double lowest_angstrom2, highest_angstrom2, least_scale;
    double offset_angstrom2; /* is added to every B-factor found */
} firn_ctf_envelope_request;

typedef struct {
    bool wanted;
    int order; /* of the polynomials. An odd one below 3 means the beam tilt alone */
    firn_ctf_band band;
} firn_ctf_aberration_request;

typedef struct {
    bool wanted;
    firn_ctf_band band;
    bool keep_defocus;       /* otherwise defoci change so that the Thon rings stay in place */
    bool own_astigmatism;    /* that change is each particle's own, not its micrograph's */
    bool keep_size_and_turn; /* the groups' mean magnification stays, and none of them turns */
} firn_ctf_magnification_request;

typedef struct {
    firn_ctf_defocus_request defocus;
    firn_ctf_envelope_request envelope;
    firn_ctf_aberration_request odd, even;
    firn_ctf_magnification_request magnification;
} firn_ctf_request;

typedef struct {
    firn_euler angles;
    double origin_x_angstrom, origin_y_angstrom;
} firn_ctf_pose;

/* What the fits compare. All of it but the device is the same on every rank. */
typedef struct {
    /* With halves of 1 or 2. Its optics, its CTFs and its document get the new values. Its
     * geometries do not. */
    firn_particles *particles;
    const firn_ctf_pose *poses;
    /* How far earlier fits have moved each defocus from the value that the prior is centred on;
     * this fit adds to it. NULL for zeros. */
    double *defocus_change_angstrom;

    /* They may have any grey scale and any filter that depends on resolution alone. */
    const float *half_maps[2];
    const float *mask; /* NULL for none */
    int box_px, padding;
    double pixel_angstrom;
    const double *fsc; /* box_px / 2 + 1 shells */

    /* Configured for these particles' images and this box and padding, and between two of its
     * iterations: the fits begin one of their own. NULL on a rank that gets no particles. */
    firn_device *device;
    firn_team *team;
    int first_worker;                           /* ranks below it get no particles */
    firn_status (*check_stop)(firn_error *err); /* any thread may call it */
} firn_ctf_input;

#endif
