/* Stands in for libFuzzer in an ordinary build: gives a target each file of a folder, and every
 * beginning of it, as a copy that was cut short would be. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

static void replay(const char *folder, const char *name)
{
    firn_error err = {""};
    char *path = NULL;
    firn_fuzz_expect(firn_format(&path, &err, "%s/%s", folder, name) == FIRN_OK, "memory lasts",
                     "");
    FILE *file = fopen(path, "re");
    firn_fuzz_expect(file, "the input can be read", path);
    static uint8_t bytes[1 << 16];
    size_t size = fread(bytes, 1, sizeof bytes, file);
    (void)fclose(file);
    (void)fprintf(stderr, "%s\n", path);
    free(path);

    LLVMFuzzerTestOneInput(bytes, size);
    for (size_t length = 0; length < size; length += 1 + size / 64)
        LLVMFuzzerTestOneInput(bytes, length);
}

int main(int argc, char **argv)
{
    LLVMFuzzerInitialize(&argc, &argv);
    DIR *listing = argc == 2 ? opendir(argv[1]) : NULL;
    if (!listing) {
        (void)fprintf(stderr, "Give the absolute path of a folder of inputs.\n");
        return 1;
    }
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.') {
            replay(argv[1], entry->d_name);
            count++;
        }
    closedir(listing);
    return count == 0;
}
