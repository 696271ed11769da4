#include "report/plot/markup.h"

#include <string.h>

enum { REPLACEMENT = 0xFFFD };

uint32_t firn_next_character(const char **words)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*words)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8)
        return REPLACEMENT;
    int more = bytes[0] < 0xE0 ? 1 : bytes[0] < 0xF0 ? 2 : 3;
    uint32_t code = bytes[0] & (0x3FU >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return REPLACEMENT;
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    bool reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF;
    if (code < smallest[more] || code > 0x10FFFF || reserved)
        return REPLACEMENT;
    *words += more;
    return code;
}

void firn_markup_append(firn_text *text, const char *words)
{
    while (*words) {
        const char *start = words;
        uint32_t code = firn_next_character(&words);
        if (code == REPLACEMENT || (code < ' ' && code != '\n' && code != '\t'))
            firn_text_printf(text, "\uFFFD");
        else if (code < 0x80 && strchr("<>&\"'", (int)code))
            firn_text_printf(text, "&#%u;", code);
        else
            firn_text_append(text, start, (size_t)(words - start));
    }
}
