/* What a chart is drawn with. Units are points, from the top left corner. */
#ifndef FIRN_REPORT_PLOT_CANVAS_H
#define FIRN_REPORT_PLOT_CANVAS_H

#include <stdint.h>

#include "base/text.h"
#include "report/plot/chart.h"

enum { FIRN_CANVAS_WIDTH = 460, FIRN_CANVAS_HEIGHT = 310 };

typedef struct {
    double left, top, right, bottom;
} firn_frame;

typedef enum { FIRN_INK_PLAIN, FIRN_INK_TEXT, FIRN_INK_FAINT, FIRN_INK_GRID } firn_ink_role;

/* A page may replace the colour of an ink that has a role or a number. */
typedef struct {
    uint32_t rgb;
    firn_ink_role role;
    int number; /* of a series' colour, from 1 */
} firn_ink;

/* A line of that width, with round ends; a width of zero fills the path. */
typedef struct {
    firn_ink ink;
    double width;
    bool dashed;
} firn_pen;

typedef struct {
    firn_ink ink;
    double size;
    double anchor; /* the share of the text that lies before its position: 0, 0.5 or 1 */
    bool upward;
} firn_lettering;

/* Each function appends to the text. A path is begin, its points, and end. */
typedef struct {
    void (*begin)(firn_text *text, firn_pen pen);
    void (*point)(firn_text *text, double x, double y, bool joined);
    void (*end)(firn_text *text, firn_pen pen);
    void (*write)(firn_text *text, double x, double y, firn_lettering style, const char *words);
    void (*clip)(firn_text *text, const firn_frame *frame); /* NULL ends the clipping */
} firn_canvas;

extern const firn_canvas firn_svg_canvas;

/* PDF's operators, with y upward. An EPS file defines them in PostScript. */
extern const firn_canvas firn_print_canvas;

/* Of the words in Helvetica. */
double firn_lettering_width(const char *words, double size);

void firn_chart_draw(const firn_chart *chart, const firn_canvas *canvas, firn_text *text);

/* Appends a coordinate to one decimal, and a space. */
void firn_canvas_append_number(firn_text *text, double value);

#endif
