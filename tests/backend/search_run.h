/* Taking a device through the search of a scene. */
#ifndef FIRN_TESTS_BACKEND_SEARCH_RUN_H
#define FIRN_TESTS_BACKEND_SEARCH_RUN_H

#include "tests/backend/scene.h"

/* The scene's search. Unless that names handles, it gets the device's for its half. */
firn_search *search_on(const firn_device *device, const scene *s);

void set_references(firn_device *device, const scene *s);

void begin_iteration(firn_device *device, const scene *s);

int64_t *ids_of(const scene *s);

/* Half of the images are loaded beforehand; the others are first met in a batch. */
firn_device *with_images(firn_device *device, const scene *s);

/* One search, of the particles from `first` to `end`, exclusive. */
void search_particles(firn_device *device, const scene *s, int first, int end, outcome *o);

void collect_sums(firn_device *device, const scene *s, outcome *o);

outcome run_iteration(firn_device *device, const scene *s);

outcome run_on(firn_device *device, const scene *s);

#endif
