/* Documents as lists of blocks. read.c and write.c connect them to files. */
#include "star/star.h"

#include <assert.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "star/document.h"

firn_status firn_star_create(firn_star **out, firn_error *err)
{
    return FIRN_ALLOCATE(*out, 1, err);
}

firn_status firn_star_copy(const firn_star *star, firn_star **out, firn_error *err)
{
    FIRN_TRY(firn_star_create(out, err));
    firn_star *copy = *out;
    copy->failed = star->failed || star->comments.failed;
    firn_text_append(&copy->comments, firn_text_string(&star->comments), star->comments.length);
    for (int i = 0; i < star->block_count; i++)
        firn_star_add_copy(copy, star->blocks[i]);
    firn_status status = firn_star_check(copy, err);
    if (status != FIRN_OK) {
        firn_star_free(copy);
        *out = NULL;
    }
    return status;
}

void firn_star_free(firn_star *star)
{
    if (!star)
        return;
    for (int i = 0; i < star->block_count; i++)
        firn_table_free(star->blocks[i]);
    free((void *)star->blocks);
    firn_text_free(&star->comments);
    free(star);
}

int firn_star_block_count(const firn_star *star)
{
    return star->block_count;
}

firn_table *firn_star_block(const firn_star *star, int index)
{
    assert(index >= 0 && index < star->block_count);
    return star->blocks[index];
}

firn_table *firn_star_find(const firn_star *star, const char *name)
{
    int start = star->last_found;
    for (int step = 0; step < star->block_count; step++) {
        int index = (start + step) % star->block_count;
        if (strcasecmp(star->blocks[index]->name, name) == 0) {
            ((firn_star *)star)->last_found = index; /* only a hint, and atomic */
            return star->blocks[index];
        }
    }
    return NULL;
}

firn_status firn_star_require(const firn_star *star, const char *name, firn_table **table,
                              firn_error *err)
{
    *table = firn_star_find(star, name);
    return *table ? FIRN_OK : firn_fail(err, FIRN_BAD_INPUT, "there is no block data_%s", name);
}

firn_status firn_star_insert(firn_star *star, int index, firn_table *table, firn_error *err)
{
    assert(index >= 0 && index <= star->block_count);
    if (star->block_count == star->block_capacity) {
        int capacity = 2 * star->block_capacity + 8;
        firn_status status = FIRN_RESIZE(star->blocks, capacity, err);
        if (status != FIRN_OK) {
            firn_table_free(table);
            return status;
        }
        star->block_capacity = capacity;
    }
    for (int i = star->block_count++; i > index; i--)
        star->blocks[i] = star->blocks[i - 1];
    star->blocks[index] = table;
    return FIRN_OK;
}

firn_table *firn_star_take(firn_star *star, int index)
{
    firn_table *table = firn_star_block(star, index);
    star->block_count--;
    for (int i = index; i < star->block_count; i++)
        star->blocks[i] = star->blocks[i + 1];
    return table;
}

/* Appends a new table, which is NULL if making it failed. */
static firn_table *add_block(firn_star *star, firn_table *table)
{
    firn_error ignored;
    if (table && firn_star_insert(star, star->block_count, table, &ignored) == FIRN_OK)
        return table;
    star->failed = true;
    return NULL;
}

firn_table *firn_star_add_pairs(firn_star *star, const char *name)
{
    firn_error ignored;
    firn_table *table = NULL;
    return add_block(star,
                     firn_table_create_pairs(name, &table, &ignored) == FIRN_OK ? table : NULL);
}

firn_table *firn_star_add_loop(firn_star *star, const char *name, int64_t row_count)
{
    firn_error ignored;
    firn_table *table = NULL;
    return add_block(
        star, firn_table_create_loop(name, row_count, &table, &ignored) == FIRN_OK ? table : NULL);
}

firn_table *firn_star_add_copy(firn_star *star, const firn_table *table)
{
    firn_error ignored;
    firn_table *copy = NULL;
    return add_block(star, firn_table_copy(table, &copy, &ignored) == FIRN_OK ? copy : NULL);
}

void firn_star_add_comment(firn_star *star, const char *format, ...)
{
    firn_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    firn_text_vprintf(&text, format, arguments);
    va_end(arguments);
    star->failed = star->failed || text.failed;

    const char *line = firn_text_string(&text);
    do {
        size_t length = strcspn(line, "\r\n");
        firn_text_printf(&star->comments, "# %.*s\n", (int)length, line);
        line += length + strspn(line + length, "\r\n");
    } while (*line);
    firn_text_free(&text);
}

firn_status firn_star_check(const firn_star *star, firn_error *err)
{
    if (star->failed || star->comments.failed)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory while building a STAR file");
    for (int i = 0; i < star->block_count; i++)
        FIRN_TRY(firn_table_check(star->blocks[i], err));
    return FIRN_OK;
}
