/* Files that a STAR file names, and stacks of images among them. */
#ifndef FIRN_IO_STACK_H
#define FIRN_IO_STACK_H

#include "io/mrc_header.h"

/* Looks for a file from the working directory and then from the STAR file's folder, which sets
 * *beside_star. The caller frees *path, which is NULL on failure. The error shows both paths. */
FIRN_NODISCARD firn_status firn_locate_file(const char *name, const char *star_path, char **path,
                                            bool *beside_star, firn_error *err);

typedef struct {
    char *path; /* as it can be opened */
    bool beside_star;
    firn_mrc_header header;
} firn_stack;

/* Locates a stack and checks that it is a plain, complete file of square images. Leaves no file
 * open. The caller frees out->path, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_stack_inspect(const char *name, const char *star_path,
                                              firn_stack *out, firn_error *err);

#endif
