/* The format is a signature, a version, the length of the header, the header and the records. The
 * header is Python's text for a dictionary:
 *
 *     {'descr': [('uid', '<u8'), ('blob/shape', '<u4', (2,))], 'fortran_order': False,
 *      'shape': (561,), } */
#include "tools/tables/npy.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"

#define SIGNATURE "\x93NUMPY"
enum { SIGNATURE_BYTES = 6, MOST_FIELDS = 4096, LARGEST_RECORD_BYTES = 1 << 20 };

static bool is_compressed_table(const char *bytes)
{
    return memcmp(bytes + 1, "CSDAT", SIGNATURE_BYTES - 1) == 0;
}

bool firn_npy_is_file(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode)) /* a look would spoil a pipe */
        return false;
    firn_error ignored;
    firn_reader *reader = NULL;
    char start[SIGNATURE_BYTES] = {0};
    size_t length = 0;
    bool read = firn_reader_open(path, &reader, &ignored) == FIRN_OK &&
                firn_reader_read(reader, start, sizeof start, &length, &ignored) == FIRN_OK;
    firn_reader_close(reader);
    return read && (memcmp(start, SIGNATURE, sizeof start) == 0 || is_compressed_table(start));
}

/* ---- The header. Each of these moves the cursor past what it finds. ---- */

static bool take(char **cursor, const char *token)
{
    *cursor += strspn(*cursor, " ");
    if (strncmp(*cursor, token, strlen(token)) != 0)
        return false;
    *cursor += strlen(token);
    return true;
}

static bool take_string(char **cursor, char **text)
{
    if (!take(cursor, "'"))
        return false;
    *text = strsep(cursor, "'");
    return *cursor != NULL;
}

static bool take_count(char **cursor, int64_t *count)
{
    *cursor += strspn(*cursor, " ");
    size_t digits = strspn(*cursor, "0123456789");
    if (digits == 0 || digits > 12)
        return false;
    *count = strtoll(*cursor, cursor, 10);
    take(cursor, "L"); /* Python 2 */
    return true;
}

/* The number of items of a shape such as (2, 3). */
static bool take_shape(char **cursor, int64_t *count)
{
    *count = 1;
    if (!take(cursor, "("))
        return false;
    while (!take(cursor, ")")) {
        int64_t length = 0;
        if (!take_count(cursor, &length) || __builtin_mul_overflow(*count, length, count))
            return false;
        take(cursor, ",");
    }
    return true;
}

static bool take_field(char **cursor, firn_npy_field *field)
{
    char *name = NULL, *type = NULL;
    if (!take(cursor, "(") || !take_string(cursor, &name) || !take(cursor, ",") ||
        !take_string(cursor, &type) || strlen(type) < 2 || !strchr("<>|", type[0]))
        return false;
    *field = (firn_npy_field){
        .name = name, .kind = type[1], .big_endian = type[0] == '>', .item_count = 1};
    type += 2;
    if (field->kind != 'O' && !take_count(&type, &field->item_bytes))
        return false;
    if (field->kind == 'U') /* counted in characters */
        field->item_bytes *= 4;
    return (!take(cursor, ",") || take_shape(cursor, &field->item_count)) && take(cursor, ")");
}

static firn_status refuse_header(firn_error *err)
{
    return firn_fail(err, FIRN_BAD_INPUT,
                     "its header does not describe a table with named fields; the file is damaged, "
                     "or is not a cryoSPARC file");
}

static firn_status add_field(firn_npy *npy, firn_npy_field field, firn_error *err)
{
    if (field.kind == 'O')
        return firn_fail(err, FIRN_BAD_INPUT,
                         "field '%.100s' holds Python objects; save it as bytes or numbers",
                         field.name);
    int64_t bytes = 0;
    if (npy->field_count == MOST_FIELDS ||
        __builtin_mul_overflow(field.item_bytes, field.item_count, &bytes) ||
        bytes > LARGEST_RECORD_BYTES - npy->record_bytes)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its rows have more than %d fields or 1 MB: the file is damaged",
                         MOST_FIELDS);
    field.offset = npy->record_bytes;
    npy->record_bytes += bytes;
    npy->fields[npy->field_count++] = field;
    return FIRN_OK;
}

static firn_status parse_header(char *cursor, firn_npy *npy, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(npy->fields, MOST_FIELDS, err));
    if (!take(&cursor, "{") || !take(&cursor, "'descr':") || !take(&cursor, "["))
        return refuse_header(err);
    while (!take(&cursor, "]")) {
        firn_npy_field field;
        if (!take_field(&cursor, &field))
            return refuse_header(err);
        FIRN_TRY(add_field(npy, field, err));
        take(&cursor, ",");
    }
    bool whole = take(&cursor, ",") && take(&cursor, "'fortran_order':") &&
                 take(&cursor, "False,") && take(&cursor, "'shape':") &&
                 take_shape(&cursor, &npy->record_count);
    return whole && npy->record_bytes > 0 ? FIRN_OK : refuse_header(err);
}

static uint64_t load(const unsigned char *bytes, int64_t count, bool big_endian)
{
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++)
        bits = bits << 8 | bytes[big_endian ? i : count - 1 - i];
    return bits;
}

static firn_status interpret(firn_npy *npy, int64_t size, firn_error *err)
{
    const unsigned char *bytes = (const unsigned char *)npy->bytes;
    if (size >= SIGNATURE_BYTES && is_compressed_table(npy->bytes))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it is in cryoSPARC's compressed format; export the particles, or save "
                         "them with cryosparc-tools in its NumPy format");
    int64_t start = SIGNATURE_BYTES + 2; /* the version follows the signature */
    if (size < start + 4 || memcmp(bytes, SIGNATURE, SIGNATURE_BYTES) != 0)
        return firn_fail(err, FIRN_BAD_INPUT, "it is not a cryoSPARC .cs file");
    int length_bytes = bytes[SIGNATURE_BYTES] == 1 ? 2 : 4;
    int64_t length = (int64_t)load(bytes + start, length_bytes, false);
    start += length_bytes;
    if (length == 0 || length > size - start)
        return firn_fail(err, FIRN_BAD_INPUT, "it ends within its header; copy it afresh");
    npy->bytes[start + length - 1] = '\0'; /* in place of the newline */
    FIRN_TRY(parse_header(npy->bytes + start, npy, err));

    npy->records = bytes + start + length;
    int64_t left = size - start - length, whole = left / npy->record_bytes;
    if (whole < npy->record_count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it ends after %" PRId64 " of %" PRId64 " rows; copy it afresh", whole,
                         npy->record_count);
    if (left > npy->record_count * npy->record_bytes)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it goes on after its %" PRId64 " rows: the file is damaged",
                         npy->record_count);
    return FIRN_OK;
}

firn_status firn_npy_read(const char *path, firn_npy *npy, firn_error *err)
{
    *npy = (firn_npy){.path = path};
    size_t size = 0;
    FIRN_TRY(firn_file_read(path, &npy->bytes, &size, err));
    FIRN_TRY_IN(interpret(npy, (int64_t)size, err), err, "'%s'", path);
    return FIRN_OK;
}

void firn_npy_release(firn_npy *npy)
{
    free(npy->bytes);
    free(npy->fields);
    *npy = (firn_npy){0};
}

const firn_npy_field *firn_npy_find(const firn_npy *npy, const char *name)
{
    for (int i = 0; i < npy->field_count; i++)
        if (strcmp(npy->fields[i].name, name) == 0)
            return &npy->fields[i];
    return NULL;
}

bool firn_npy_is_number(const firn_npy_field *field)
{
    int64_t bytes = field->item_bytes;
    if (field->kind == 'f')
        return bytes == 4 || bytes == 8;
    return (field->kind == 'i' || field->kind == 'u') && bytes >= 1 && bytes <= 8;
}

static const unsigned char *locate(const firn_npy *npy, const firn_npy_field *field, int64_t record)
{
    return npy->records + record * npy->record_bytes + field->offset;
}

uint64_t firn_npy_bits(const firn_npy *npy, const firn_npy_field *field, int64_t record, int item)
{
    return load(locate(npy, field, record) + item * field->item_bytes, field->item_bytes,
                field->big_endian);
}

double firn_npy_number(const firn_npy *npy, const firn_npy_field *field, int64_t record, int item)
{
    uint64_t bits = firn_npy_bits(npy, field, record, item);
    if (field->kind == 'u')
        return (double)bits;
    if (field->kind == 'i') {
        uint64_t sign = UINT64_C(1) << (8 * field->item_bytes - 1);
        return (double)(int64_t)((bits ^ sign) - sign);
    }
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    union {
        uint64_t bits;
        double value;
    } wide = {bits};
    return field->item_bytes == 4 ? narrow.value : wide.value;
}

const char *firn_npy_text(const firn_npy *npy, const firn_npy_field *field, int64_t record,
                          size_t *length)
{
    const char *text = (const char *)locate(npy, field, record);
    *length = strnlen(text, (size_t)field->item_bytes);
    return text;
}
