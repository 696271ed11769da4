#include "report/plot/canvas.h"
#include "report/plot/markup.h"

/* The next character as a byte of Latin-1 that can be printed. */
static unsigned next_latin(const char **words)
{
    uint32_t code = firn_next_character(words);
    if (code == 0x212B) /* the ångström sign */
        return 0xC5;
    if (code == 0x2212 || code == 0x2013) /* minus and dash */
        return '-';
    if (code < ' ')
        return ' ';
    return code < 0x7F || (code >= 0xA0 && code <= 0xFF) ? code : '?';
}

double firn_lettering_width(const char *words, double size)
{
    /* In thousandths of the size, from the space to the tilde. */
    static const short widths[] = {
        278, 278, 355, 556, 556, 889, 667, 191, 333, 333, 389, 584, 278, 333, 278, 278,
        556, 556, 556, 556, 556, 556, 556, 556, 556, 556, 278, 278, 584, 584, 584, 556,
        999, 667, 667, 722, 722, 667, 611, 778, 722, 278, 500, 667, 556, 833, 722, 778,
        667, 778, 722, 667, 611, 722, 667, 944, 667, 667, 611, 278, 278, 278, 469, 556,
        333, 556, 556, 500, 556, 556, 278, 556, 556, 222, 222, 500, 222, 833, 556, 556,
        556, 556, 333, 500, 278, 556, 500, 722, 500, 500, 500, 334, 260, 334, 584};
    double sum = 0;
    while (*words) {
        unsigned code = next_latin(&words);
        sum += code < 0x7F ? widths[code - ' '] : 600;
    }
    return sum * size / 1000;
}

static void append_ink(firn_text *text, firn_ink ink, const char *operator_name)
{
    firn_text_printf(text, "%.3f %.3f %.3f %s\n", (ink.rgb >> 16) / 255.0,
                     (ink.rgb >> 8 & 255) / 255.0, (ink.rgb & 255) / 255.0, operator_name);
}

static void begin(firn_text *text, firn_pen pen)
{
    append_ink(text, pen.ink, pen.width > 0 ? "RG" : "rg");
    if (pen.width > 0)
        firn_text_printf(text, "%g w 1 J 1 j [%s] 0 d\n", pen.width, pen.dashed ? "4 4" : "");
}

static void point(firn_text *text, double x, double y, bool joined)
{
    firn_canvas_append_number(text, x);
    firn_canvas_append_number(text, FIRN_CANVAS_HEIGHT - y);
    firn_text_append(text, joined ? "l\n" : "m\n", 2);
}

static void end(firn_text *text, firn_pen pen)
{
    firn_text_append(text, pen.width > 0 ? "S\n" : "f\n", 2);
}

static void write_words(firn_text *text, double x, double y, firn_lettering style,
                        const char *words)
{
    double before = style.anchor * firn_lettering_width(words, style.size);
    append_ink(text, style.ink, "rg");
    firn_text_printf(text, "q BT /F1 %g Tf %s %.1f %.1f Tm (", style.size,
                     style.upward ? "0 1 -1 0" : "1 0 0 1", style.upward ? x : x - before,
                     FIRN_CANVAS_HEIGHT - (style.upward ? y + before : y));
    for (int count = 1; *words; count++) {
        unsigned code = next_latin(&words);
        bool special = code >= 0x7F || code == '(' || code == ')' || code == '\\' || code == '%';
        firn_text_printf(text, special ? "\\%03o" : "%c", code);
        if (count % 48 == 0) /* EPS allows lines of 255 bytes */
            firn_text_printf(text, "\\\n");
    }
    firn_text_printf(text, ") Tj ET Q\n");
}

static void clip(firn_text *text, const firn_frame *frame)
{
    if (!frame) {
        firn_text_printf(text, "Q\n");
        return;
    }
    firn_text_printf(text, "q\n");
    point(text, frame->left, frame->top, false);
    point(text, frame->right, frame->top, true);
    point(text, frame->right, frame->bottom, true);
    point(text, frame->left, frame->bottom, true);
    firn_text_printf(text, "W n\n");
}

const firn_canvas firn_print_canvas = {begin, point, end, write_words, clip};
