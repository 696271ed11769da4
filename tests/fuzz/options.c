/* Command lines, with a word on each line, as firn_refine and firn_simulate read them. */
#include <stdlib.h>
#include <string.h>

#include "job/settings/settings.h"
#include "tests/fuzz/fuzz.h"
#include "tools/simulate/settings.h"

enum { MOST_WORDS = 256 };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *text = strndup((const char *)bytes, size), *rest = text;
    char *words[MOST_WORDS + 1] = {"firn"};
    int count = 1;
    while (rest && count < MOST_WORDS)
        words[count++] = strsep(&rest, "\n");

    firn_error err = {""};
    firn_settings settings;
    bool answered = false;
    if (firn_settings_parse("firn_refine", count, words, &settings, &answered, &err) != FIRN_OK)
        firn_fuzz_expect(err.message[0], "a refusal has a reason", "firn_refine");

    err.message[0] = '\0';
    firn_simulation simulation = {0};
    firn_parsed parsed;
    if (firn_options_parse(&firn_simulate_command, count, words, &simulation, &parsed, &err))
        firn_fuzz_expect(err.message[0], "a refusal has a reason", "firn_simulate");
    free(text);
    return 0;
}
