#include "io/particles/recentring.h"

#include <string.h>

static const char *const labels[2][FIRN_RECENTRING_VALUES] = {
    {"firnImageShiftX", "firnImageShiftY", "firnMapCentreX", "firnMapCentreY", "firnMapCentreZ"},
    {"firnOriginalImageShiftX", "firnOriginalImageShiftY", "firnOriginalMapCentreX",
     "firnOriginalMapCentreY", "firnOriginalMapCentreZ"},
};

bool firn_recentring_has_label(const char *label)
{
    for (int i = 0; i < FIRN_RECENTRING_VALUES; i++)
        if (strcmp(label, labels[0][i]) == 0 || strcmp(label, labels[1][i]) == 0)
            return true;
    return false;
}

bool firn_recentring_is_recorded(const firn_table *table)
{
    return firn_table_has(table, labels[0][0]) || firn_table_has(table, labels[1][0]);
}

firn_status firn_recentring_columns(firn_table *table, bool original,
                                    double *columns[FIRN_RECENTRING_VALUES], firn_error *err)
{
    for (int i = 0; i < FIRN_RECENTRING_VALUES; i++)
        FIRN_TRY(firn_table_edit_reals(table, labels[original][i], &columns[i], err));
    return FIRN_OK;
}

firn_status firn_recentring_inherit(firn_table *table, firn_error *err)
{
    if (!firn_recentring_is_recorded(table))
        return FIRN_OK;
    double *present[FIRN_RECENTRING_VALUES], *original[FIRN_RECENTRING_VALUES];
    FIRN_TRY(firn_recentring_columns(table, false, present, err));
    FIRN_TRY(firn_recentring_columns(table, true, original, err));
    for (int i = 0; i < FIRN_RECENTRING_VALUES; i++)
        memcpy(original[i], present[i], (size_t)firn_table_row_count(table) * sizeof(double));
    return FIRN_OK;
}

firn_status firn_recentring_return_to_coordinates(firn_table *table, firn_error *err)
{
    if (!firn_recentring_is_recorded(table))
        return FIRN_OK;
    double *present[FIRN_RECENTRING_VALUES], *origins = NULL;
    FIRN_TRY(firn_recentring_columns(table, false, present, err));
    for (int axis = 0; axis < 2; axis++) {
        FIRN_TRY(firn_table_edit_reals(table, axis ? "rlnOriginYAngst" : "rlnOriginXAngst",
                                       &origins, err));
        for (int64_t row = 0; row < firn_table_row_count(table); row++)
            origins[row] += present[axis][row];
    }
    for (int i = 0; i < FIRN_RECENTRING_VALUES; i++) {
        firn_table_remove(table, labels[0][i]);
        firn_table_remove(table, labels[1][i]);
    }
    return FIRN_OK;
}
