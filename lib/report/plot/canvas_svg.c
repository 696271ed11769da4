#include <math.h>
#include <stdlib.h>

#include "report/plot/canvas.h"
#include "report/plot/markup.h"

void firn_canvas_append_number(firn_text *text, double value)
{
    char digits[16];
    size_t start = sizeof digits;
    long tenths = lround(10 * fmax(-3e4, fmin(value, 3e4))), rest = labs(tenths);
    digits[--start] = ' ';
    if (rest % 10) {
        digits[--start] = (char)('0' + rest % 10);
        digits[--start] = '.';
    }
    do {
        rest /= 10;
        digits[--start] = (char)('0' + rest % 10);
    } while (rest >= 10 && start > 1);
    if (tenths < 0)
        digits[--start] = '-';
    firn_text_append(text, digits + start, sizeof digits - start);
}

static void append_ink(firn_text *text, const char *property, firn_ink ink)
{
    static const char *const opacities[] = {
        [FIRN_INK_TEXT] = "1", [FIRN_INK_FAINT] = ".66", [FIRN_INK_GRID] = ".11"};
    if (ink.role != FIRN_INK_PLAIN)
        firn_text_printf(text, " %s=\"currentColor\" opacity=\"%s\"", property,
                         opacities[ink.role]);
    else if (ink.number > 0)
        firn_text_printf(text, " style=\"%s:var(--c%d,#%06x)\"", property, ink.number, ink.rgb);
    else
        firn_text_printf(text, " %s=\"#%06x\"", property, ink.rgb);
}

static void begin(firn_text *text, firn_pen pen)
{
    firn_text_printf(text, "<path");
    append_ink(text, pen.width > 0 ? "stroke" : "fill", pen.ink);
    if (pen.width > 0)
        firn_text_printf(text, " fill=\"none\" stroke-width=\"%g\"%s", pen.width,
                         pen.dashed ? " stroke-dasharray=\"4 4\"" : "");
    firn_text_printf(text, " d=\"");
}

static void point(firn_text *text, double x, double y, bool joined)
{
    firn_text_append(text, joined ? "L" : "M", 1);
    firn_canvas_append_number(text, x);
    firn_canvas_append_number(text, y);
}

static void end(firn_text *text, firn_pen pen)
{
    (void)pen;
    firn_text_printf(text, "\"/>");
}

static void write_words(firn_text *text, double x, double y, firn_lettering style,
                        const char *words)
{
    static const char *const anchors[] = {"start", "middle", "end"};
    firn_text_printf(text,
                     "<text transform=\"translate(%.1f %.1f)%s\" font-size=\"%g\" "
                     "text-anchor=\"%s\"",
                     x, y, style.upward ? "rotate(-90)" : "", style.size,
                     anchors[lround(2 * style.anchor)]);
    append_ink(text, "fill", style.ink);
    firn_text_printf(text, ">");
    firn_markup_append(text, words);
    firn_text_printf(text, "</text>");
}

/* An inner <svg> clips, and needs no name that is unique in the page. */
static void clip(firn_text *text, const firn_frame *frame)
{
    if (!frame) {
        firn_text_printf(text, "</svg>");
        return;
    }
    double width = frame->right - frame->left, height = frame->bottom - frame->top;
    firn_text_printf(
        text, "<svg x=\"%g\" y=\"%g\" width=\"%g\" height=\"%g\" viewBox=\"%g %g %g %g\">",
        frame->left, frame->top, width, height, frame->left, frame->top, width, height);
}

const firn_canvas firn_svg_canvas = {begin, point, end, write_words, clip};
