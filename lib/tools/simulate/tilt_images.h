/* Writes the images of simulated tilt series: each particle's stack and, if asked, whole frames. */
#ifndef FIRN_TOOLS_SIMULATE_TILT_IMAGES_H
#define FIRN_TOOLS_SIMULATE_TILT_IMAGES_H

#include "tools/simulate/camera.h"

/* gain takes the classes to the images' grey scale. Also writes the tomogram set. */
FIRN_NODISCARD firn_status firn_tilt_images_write(const firn_camera *camera,
                                                  const firn_simulated_class *classes, float gain,
                                                  firn_error *err);

#endif
