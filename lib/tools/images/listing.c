#include "tools/images/listing.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/offenders.h"
#include "io/particles/particles.h"
#include "io/stack.h"
#include "tools/common/names.h"

/* A file that cannot be opened keeps a NULL path, and fails only at its first mention. */
static firn_status add_file(firn_listing *listing, firn_image_name name, int32_t *number,
                            int *moved, firn_error *err)
{
    int32_t known = listing->file_names.count;
    FIRN_TRY(FIRN_GROW(listing->files, known, err));
    FIRN_TRY(firn_key_set_add(&listing->file_names, name.path, name.path_length, number, err));
    if (*number < known)
        return FIRN_OK;
    firn_listed_file *file = &listing->files[*number];
    *file = (firn_listed_file){0};
    bool beside_star = false;
    FIRN_TRY(firn_locate_file(firn_key_set_text(&listing->file_names, *number),
                              listing->document ? listing->name : "", &file->path, &beside_star,
                              err));
    *moved += beside_star;
    firn_image_file *opened = NULL;
    firn_status status = firn_image_file_open(file->path, &file->layout, &opened, err);
    firn_image_file_close(opened);
    if (status != FIRN_OK) {
        free(file->path);
        file->path = NULL;
    }
    return status;
}

static firn_status add_image(firn_listing *listing, const char *text, firn_listed_image *image,
                             int *moved, firn_error *err)
{
    firn_image_name name = firn_image_name_parse(text);
    FIRN_TRY(add_file(listing, name, &image->file, moved, err));
    firn_listed_file *file = &listing->files[image->file];
    if (name.path[name.path_length] == ':')
        file->layout.is_stack = firn_ends_with(text, ":mrcs") || file->layout.nz == 1;
    if (file->path && name.numbered && (name.number < 1 || name.number > file->layout.nz))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has no image %" PRId64 ": they are numbered from 1 to %d",
                         file->path, name.number, file->layout.nz);
    image->section = name.numbered && file->path ? (int32_t)name.number - 1 : FIRN_WHOLE_FILE;
    return FIRN_OK;
}

static bool is_whole_stack(const firn_listing *listing, firn_listed_image image)
{
    const firn_listed_file *file = &listing->files[image.file];
    return file->path && image.section == FIRN_WHOLE_FILE && file->layout.is_stack &&
           file->layout.nz > 1;
}

static firn_status list_file(firn_listing *listing, firn_error *err)
{
    firn_listed_image image;
    int moved = 0;
    FIRN_TRY(add_image(listing, listing->name, &image, &moved, err));
    bool each = is_whole_stack(listing, image);
    listing->count = each ? listing->files[0].layout.nz : 1;
    FIRN_TRY(FIRN_ALLOCATE(listing->images, listing->count, err));
    for (int32_t i = 0; i < listing->count; i++)
        listing->images[i] = (firn_listed_image){0, each ? i : image.section};
    return FIRN_OK;
}

static firn_status find_table(firn_listing *listing, firn_error *err)
{
    static const char *const labels[][2] = {{"rlnImageName", "rlnImagePixelSize"},
                                            {"rlnReferenceImage", "rlnImagePixelSize"},
                                            {"rlnMicrographName", "rlnMicrographPixelSize"}};
    for (size_t i = 0; i < sizeof labels / sizeof *labels && !listing->table; i++) {
        listing->label = labels[i][0];
        listing->pixel_label = labels[i][1];
        listing->table = firn_block_with_label(listing->document, listing->label);
    }
    listing->count = listing->table ? firn_table_row_count(listing->table) : 0;
    if (listing->count > 0)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s' lists no images under rlnImageName, rlnReferenceImage or "
                     "rlnMicrographName",
                     listing->name);
}

static firn_status find_optics(firn_listing *listing, firn_error *err)
{
    listing->optics = firn_star_find(listing->document, "optics");
    if (!listing->optics)
        return FIRN_OK;
    FIRN_TRY_IN(firn_find_optics_rows(listing->table, listing->optics, &listing->optics_rows, err),
                err, "'%s'", listing->name);
    return FIRN_OK;
}

static firn_status list_rows(firn_listing *listing, firn_error *err)
{
    FIRN_TRY(firn_star_read_for_editing(listing->name, &listing->document, err));
    FIRN_TRY(find_table(listing, err));
    FIRN_TRY(FIRN_ALLOCATE(listing->images, listing->count, err));
    const char *const *names = firn_table_texts(listing->table, listing->label);
    firn_offenders offenders = {0};
    int moved = 0;
    for (int64_t i = 0; i < listing->count; i++) {
        int64_t line = firn_table_line(listing->table, i);
        if (add_image(listing, names[i], &listing->images[i], &moved, err) != FIRN_OK)
            firn_offenders_add(&offenders, "line %" PRId64 ": %s", line, err->message);
        else if (is_whole_stack(listing, listing->images[i]))
            firn_offenders_add(&offenders,
                               "line %" PRId64 ": '%s' is a stack, and needs 'N@' before it", line,
                               names[i]);
    }
    FIRN_TRY(find_optics(listing, err));
    if (moved > 0)
        firn_log_note("%d files were found from the folder of '%s'", moved, listing->name);
    return firn_offenders_report(&offenders, err, "images of '%s' cannot be read", listing->name);
}

firn_status firn_listing_open(const char *name, firn_listing *listing, firn_error *err)
{
    *listing = (firn_listing){.name = name};
    bool is_star = firn_ends_with(name, ".star") || firn_ends_with(name, ".star.gz");
    return is_star ? list_rows(listing, err) : list_file(listing, err);
}

void firn_listing_release(firn_listing *listing)
{
    for (int32_t i = 0; i < listing->file_names.count; i++)
        free(listing->files[i].path);
    free(listing->files);
    free(listing->images);
    free(listing->optics_rows);
    firn_key_set_free(&listing->file_names);
    firn_star_free(listing->document);
    firn_image_file_close(listing->open_file);
    firn_text_free(&listing->description);
    *listing = (firn_listing){0};
}

static firn_status switch_file(firn_listing *listing, int32_t number, firn_error *err)
{
    if (listing->open_file && listing->open_number == number)
        return FIRN_OK;
    const firn_listed_file *file = &listing->files[number];
    firn_mrc_layout now;
    firn_image_file_close(listing->open_file);
    listing->open_number = number;
    FIRN_TRY(firn_image_file_open(file->path, &now, &listing->open_file, err));
    if (now.nx != file->layout.nx || now.ny != file->layout.ny || now.nz != file->layout.nz)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' was replaced during the job", file->path);
    return FIRN_OK;
}

double firn_listing_pixel_angstrom(const firn_listing *listing, int64_t image)
{
    const double *pixels =
        listing->optics ? firn_table_reals(listing->optics, listing->pixel_label) : NULL;
    return pixels ? fmax(0, pixels[listing->optics_rows[image]])
                  : listing->files[listing->images[image].file].layout.pixel_angstrom;
}

firn_status firn_listing_read(firn_listing *listing, int64_t image, firn_density *density,
                              firn_error *err)
{
    firn_listed_image place = listing->images[image];
    const firn_mrc_layout *layout = &listing->files[place.file].layout;
    bool whole = place.section == FIRN_WHOLE_FILE;
    FIRN_TRY(switch_file(listing, place.file, err));
    FIRN_TRY(firn_density_shape(
        density, (firn_extent){layout->nx, layout->ny, whole ? layout->nz : 1}, err));
    density->pixel_angstrom = firn_listing_pixel_angstrom(listing, image);
    return firn_image_file_read(listing->open_file, whole ? 0 : place.section, density->extent.nz,
                                density->values, err);
}

const char *firn_listing_describe(firn_listing *listing, int64_t image)
{
    if (listing->document)
        return firn_table_texts(listing->table, listing->label)[image];
    if (listing->count == 1)
        return listing->name;
    firn_text_free(&listing->description);
    firn_text_printf(&listing->description, "%06" PRId64 "@%s", image + 1, listing->name);
    return firn_text_string(&listing->description);
}
