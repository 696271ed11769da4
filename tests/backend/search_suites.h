/* The parts of test_search.c that have files of their own. Each adds its tests. */
#ifndef FIRN_TESTS_BACKEND_SEARCH_SUITES_H
#define FIRN_TESTS_BACKEND_SEARCH_SUITES_H

void add_peak_tests(void);
void add_pruning_tests(void);
void add_kept_image_tests(void);
void add_device_tests(void);

#endif
