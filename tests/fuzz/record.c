/* firn's record in an optimiser file. The input is given its last line, or hardly any would get
 * past the checksum. */
#include "job/checkpoint/record.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    firn_text text = {0};
    firn_text_append(&text, (const char *)bytes, size);
    firn_record_put_end(&text);
    const char *path = firn_fuzz_file(text.bytes, text.length);
    firn_record record = {0};
    firn_error err;
    if (firn_record_read(path, &record, &err) != FIRN_OK)
        firn_fuzz_expect_named(path, &err);
    for (int i = 0; i < record.inputs.count; i++)
        firn_fuzz_expect(record.inputs.files[i].sample_count >= 0, "a count is not negative",
                         record.inputs.files[i].path);
    firn_record_release(&record);
    firn_text_free(&text);
    return 0;
}
