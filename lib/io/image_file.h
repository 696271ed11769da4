/* The sections of an MRC or TIFF file of any shape, read a few at a time: micrographs, movies,
 * stacks and maps. The content decides the format. Edges may reach FIRN_LARGEST_MICROGRAPH. Every
 * error names the file. One thread at a time may use an object. */
#ifndef FIRN_IO_IMAGE_FILE_H
#define FIRN_IO_IMAGE_FILE_H

#include "io/mrc.h"

typedef struct firn_image_file firn_image_file;

/* Reads only headers, and checks the length unless the file is gzipped. In *layout, is_stack is set
 * for a TIFF file, a name that ends in ".mrcs" and a single section. The caller owns *out, which is
 * NULL on failure. */
FIRN_NODISCARD firn_status firn_image_file_open(const char *path, firn_mrc_layout *layout,
                                                firn_image_file **out, firn_error *err);

/* Sections count from 0, and must exist. An MRC file that is gzipped or has its axes in another
 * order is held in memory from the first read on. */
FIRN_NODISCARD firn_status firn_image_file_read(firn_image_file *file, int first, int count,
                                                float *values, firn_error *err);

void firn_image_file_close(firn_image_file *file); /* accepts NULL */

#endif
