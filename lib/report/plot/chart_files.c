/* What surrounds a chart's drawing in each format. */
#include <assert.h>

#include "base/alloc.h"
#include "base/file.h"
#include "report/plot/canvas.h"
#include "report/plot/markup.h"

void firn_chart_append_svg(const firn_chart *chart, firn_text *text)
{
    firn_text_printf(text,
                     "<svg viewBox=\"0 0 %d %d\" font-family=\"Helvetica,Arial,Liberation Sans,"
                     "Nimbus Sans,sans-serif\" "
                     "stroke-linecap=\"round\" stroke-linejoin=\"round\" role=\"img\" "
                     "aria-label=\"",
                     FIRN_CANVAS_WIDTH, FIRN_CANVAS_HEIGHT);
    const char *name = chart->title ? chart->title : chart->y.label;
    firn_markup_append(text, name ? name : "Chart");
    firn_text_printf(text, "\">");
    firn_chart_draw(chart, &firn_svg_canvas, text);
    firn_text_printf(text, "</svg>\n");
}

firn_status firn_chart_write_eps(const firn_chart *chart, const char *path, firn_error *err)
{
    static const char pdf_operators[] =
        "32 dict begin\n"
        "/Helvetica findfont dup length dict begin\n"
        "{1 index /FID ne {def} {pop pop} ifelse} forall\n"
        "/Encoding ISOLatin1Encoding 256 array copy dup 45 /hyphen put def\n"
        "currentdict end /F1 exch definefont pop\n"
        "/m {moveto} def /l {lineto} def /S {stroke} def /f {fill} def\n"
        "/w {setlinewidth} def /J {setlinecap} def /j {setlinejoin} def /d {setdash} def\n"
        "/RG {setrgbcolor} def /rg {setrgbcolor} def /q {gsave} def /Q {grestore} def\n"
        "/W {clip} def /n {newpath} def /BT {} def /ET {} def /Tj {show} def\n"
        "/Tf {exch findfont exch scalefont setfont} def\n"
        "/Tm {6 array astore concat 0 0 moveto} def\n";
    firn_text text = {0};
    firn_text_printf(&text,
                     "%%!PS-Adobe-3.0 EPSF-3.0\n%%%%BoundingBox: 0 0 %d %d\n"
                     "%%%%Creator: firn\n%%%%Pages: 1\n%%%%EndComments\n%%%%Page: 1 1\n%s",
                     FIRN_CANVAS_WIDTH, FIRN_CANVAS_HEIGHT, pdf_operators);
    firn_chart_draw(chart, &firn_print_canvas, &text);
    firn_text_printf(&text, "end\nshowpage\n%%%%EOF\n");
    return firn_file_write_text(path, &text, err);
}

/* The objects of a PDF: these, then each page and its content. */
enum { CATALOGUE = 1, PAGE_TREE, TYPEFACE, FIRST_PAGE };

static void begin_object(firn_text *text, size_t *offsets, int number)
{
    offsets[number] = text->length;
    firn_text_printf(text, "%d 0 obj\n", number);
}

static void append_page(const firn_chart *chart, int number, size_t *offsets, firn_text *text)
{
    firn_text content = {0};
    firn_chart_draw(chart, &firn_print_canvas, &content);
    begin_object(text, offsets, number);
    firn_text_printf(text,
                     "<< /Type /Page /Parent %d 0 R /MediaBox [-20 -20 %d %d] /Contents %d 0 R\n"
                     "/Resources << /Font << /F1 %d 0 R >> >> >>\nendobj\n",
                     PAGE_TREE, FIRN_CANVAS_WIDTH + 20, FIRN_CANVAS_HEIGHT + 20, number + 1,
                     TYPEFACE);
    begin_object(text, offsets, number + 1);
    firn_text_printf(text, "<< /Length %zu >>\nstream\n%s\nendstream\nendobj\n", content.length,
                     firn_text_string(&content));
    text->failed |= content.failed;
    firn_text_free(&content);
}

firn_status firn_charts_write_pdf(const firn_chart *charts, int count, const char *path,
                                  firn_error *err)
{
    assert(count > 0);
    int object_count = FIRST_PAGE + 2 * count;
    size_t *offsets = NULL;
    FIRN_TRY(FIRN_ALLOCATE(offsets, object_count, err));
    firn_text text = {0};
    firn_text_printf(&text, "%%PDF-1.4\n");
    begin_object(&text, offsets, CATALOGUE);
    firn_text_printf(&text, "<< /Type /Catalog /Pages %d 0 R >>\nendobj\n", PAGE_TREE);
    begin_object(&text, offsets, PAGE_TREE);
    firn_text_printf(&text, "<< /Type /Pages /Count %d /Kids [\n", count);
    for (int page = 0; page < count; page++)
        firn_text_printf(&text, "%d 0 R\n", FIRST_PAGE + 2 * page);
    firn_text_printf(&text, "] >>\nendobj\n");
    begin_object(&text, offsets, TYPEFACE);
    firn_text_printf(&text, "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica "
                            "/Encoding /WinAnsiEncoding >>\nendobj\n");
    for (int page = 0; page < count; page++)
        append_page(&charts[page], FIRST_PAGE + 2 * page, offsets, &text);

    size_t table = text.length;
    firn_text_printf(&text, "xref\n0 %d\n0000000000 65535 f \n", object_count);
    for (int number = 1; number < object_count; number++)
        firn_text_printf(&text, "%010zu 00000 n \n", offsets[number]);
    firn_text_printf(&text, "trailer\n<< /Size %d /Root %d 0 R >>\nstartxref\n%zu\n%%%%EOF\n",
                     object_count, CATALOGUE, table);
    free(offsets);
    return firn_file_write_text(path, &text, err);
}
