/* The part of options.h that finds the option that a user most likely meant. */
#include "base/math.h"
#include "base/options.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_NAME = 80, MOST_SLIPS = 2 };

static bool are_alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b) || (a == '-' && b == '_');
}

/* Letters that are missing, extra, wrong or swapped with their neighbour. */
static int count_slips(const char *typed, const char *known)
{
    int rows = (int)strnlen(typed, LONGEST_NAME), columns = (int)strnlen(known, LONGEST_NAME);
    int slips[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            int least = i + j;
            if (i > 0 && j > 0)
                least =
                    (int)firn_least(slips[i - 1][j - 1] + !are_alike(typed[i - 1], known[j - 1]),
                                    1 + firn_least(slips[i - 1][j], slips[i][j - 1]));
            if (i > 1 && j > 1 && are_alike(typed[i - 1], known[j - 2]) &&
                are_alike(typed[i - 2], known[j - 1]))
                least = (int)firn_least(least, slips[i - 2][j - 2] + 1);
            slips[i][j] = least;
        }
    }
    return slips[rows][columns];
}

/* --do_norm is one letter from --no_norm, and means the opposite. */
static bool is_negative(const char *name)
{
    return strncmp(name, "no", 2) == 0 ? strncmp(name, "norm", 4) != 0
                                       : strncmp(name, "dont", 4) == 0;
}

static const char *only_completion(const firn_option *options, const char *typed)
{
    const char *found = NULL;
    size_t length = strlen(typed);
    for (const firn_option *option = options; option->name || option->section; option++) {
        if (!option->name || strncmp(option->name, typed, length) != 0)
            continue;
        if (found)
            return NULL;
        found = option->name;
    }
    return found && found[length] == '_' ? found : NULL;
}

const char *firn_option_nearest(const firn_option *options, const char *typed)
{
    /* None in two letters, one in up to six. */
    int allowed = (int)firn_least(MOST_SLIPS, ((int)strnlen(typed, LONGEST_NAME) + 1) / 4);
    const char *nearest = count_slips(typed, "help") <= allowed ? "help" : NULL;
    for (const firn_option *option = options; option->name || option->section; option++) {
        if (!option->name || (is_negative(option->name) && !is_negative(typed)))
            continue;
        int slips = count_slips(typed, option->name);
        if (slips <= allowed) {
            nearest = option->name;
            allowed = slips - 1;
        }
    }
    return nearest ? nearest : only_completion(options, typed);
}
