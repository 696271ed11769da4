#include "star/vector.h"

#include <string.h>

#include "base/number.h"

bool firn_star_parse_vector(const char *text, int capacity, double *values, int *count)
{
    *count = 0;
    if (*text++ != '[')
        return false;
    text += strspn(text, " ");
    while (*text != ']') {
        size_t length = strcspn(text, " ,]");
        if (*count == capacity || !firn_parse_real(text, length, &values[(*count)++]))
            return false;
        text += length + strspn(text + length, " ");
        if (*text != ',' && *text != ']')
            return false;
        if (*text == ',')
            text += 1 + strspn(text + 1, " ");
    }
    return text[1] == '\0';
}
