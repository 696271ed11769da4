/* NumPy files that hold one array of records, as cryoSPARC's .cs files do. Plain or gzipped. */
#ifndef FIRN_TOOLS_TABLES_NPY_H
#define FIRN_TOOLS_TABLES_NPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    const char *name;
    char kind; /* NumPy's letter: 'f', 'i' or 'u' for numbers, 'S' for text, or another */
    bool big_endian;
    int64_t offset, item_bytes, item_count; /* within a record */
} firn_npy_field;

typedef struct {
    const char *path;
    char *bytes; /* the file, into which the names and records point */
    const unsigned char *records;
    int64_t record_count, record_bytes;
    firn_npy_field *fields;
    int field_count;
} firn_npy;

/* Whether a regular file starts as NumPy's, or cryoSPARC's compressed tables, do. */
bool firn_npy_is_file(const char *path);

/* Borrows path. Errors name the file. Release *npy after a failure too. */
FIRN_NODISCARD firn_status firn_npy_read(const char *path, firn_npy *npy, firn_error *err);

void firn_npy_release(firn_npy *npy); /* accepts {0} */

const firn_npy_field *firn_npy_find(const firn_npy *npy, const char *name); /* or NULL */

/* Integers of any width, and reals of 4 or 8 bytes. */
bool firn_npy_is_number(const firn_npy_field *field);

/* One item of such a field: as it is stored, and its value. */
uint64_t firn_npy_bits(const firn_npy *npy, const firn_npy_field *field, int64_t record, int item);
double firn_npy_number(const firn_npy *npy, const firn_npy_field *field, int64_t record, int item);

/* A text, which is not NUL-terminated. */
const char *firn_npy_text(const firn_npy *npy, const firn_npy_field *field, int64_t record,
                          size_t *length);

#endif
