/* Images on a scratch disk, and in a cache that processes share. */
#include <fcntl.h>
#include <glob.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "io/images/images.h"
#include "tests/io/fixtures.h"

enum { BOX = 8, PIXELS = BOX * BOX, DEPTH = 4, IMAGE_BYTES = PIXELS * sizeof(float) };

#define ROWS OPTICS PARTICLES "1@a.mrcs 1\n2@a.mrcs 1\n3@a.mrcs 1\n4@a.mrcs 1\n2@a.mrcs 1\n"
#define SHUFFLED OPTICS PARTICLES "4@a.mrcs 1\n2@a.mrcs 1\n1@a.mrcs 1\n3@a.mrcs 1\n"

static firn_error err;
static float stored[DEPTH][PIXELS];

static void write_stack(uint32_t seed)
{
    firn_test_draws draws = {.seed = seed};
    for (int i = 0; i < DEPTH * PIXELS; i++)
        stored[i / PIXELS][i % PIXELS] = draw_value(&draws, 2);
    write_mrc("a.mrcs", (mrc_layout){{BOX, BOX, DEPTH}, .mode = 2}, (float *)stored,
              DEPTH * PIXELS);
    const struct timespec times[2] = {{.tv_sec = seed}, {.tv_sec = seed}};
    assert_int_equal(utimensat(AT_FDCWD, "a.mrcs", times, 0), 0);
}

typedef struct {
    firn_particles *particles;
    firn_images *images;
} job;

static job start(const char *rows, int64_t cached_count, firn_scratch_options scratch)
{
    job j = {load(rows), NULL};
    firn_images_options options = {.max_memory_bytes = cached_count * IMAGE_BYTES};
    assert_ok(firn_images_open(j.particles, &options, &j.images, &err), &err);
    if (scratch.folder)
        assert_ok(firn_images_open_scratch(j.images, &scratch, &err), &err);
    return j;
}

static void end(job j)
{
    if (firn_images_scratch(j.images))
        assert_ok(firn_scratch_unlink(firn_images_scratch(j.images), &err), &err);
    firn_images_close(j.images);
    firn_particles_free(j.particles);
}

/* Checks every image, and gives the number that came from the stack. */
static int read_all(job j)
{
    int64_t before = firn_images_measure(j.images).file_bytes;
    for (int id = 0; id < j.particles->count; id++) {
        float image[PIXELS];
        assert_ok(firn_images_read(j.images, id, false, image, &err), &err);
        assert_memory_equal(stored[j.particles->image_index[id]], image, sizeof image);
    }
    return (int)((firn_images_measure(j.images).file_bytes - before) / IMAGE_BYTES);
}

/* Gives their number, and the first one's path. */
static int list_scratch(char path[256])
{
    glob_t found = {0};
    int count = glob("s/*", 0, NULL, &found) == 0 ? (int)found.gl_pathc : 0;
    snprintf(path, 256, "%s", count > 0 ? found.gl_pathv[0] : "");
    globfree(&found);
    return count;
}

static void scratch_holds_what_memory_cannot(void **state)
{
    (void)state;
    char path[256];
    write_stack(1);
    job j = start(ROWS, 1, (firn_scratch_options){.folder = "s"});
    assert_ok(firn_scratch_unlink(firn_images_scratch(j.images), &err), &err);
    assert_int_equal(list_scratch(path), 0);
    assert_int_equal(read_all(j), DEPTH);
    assert_int_equal(read_all(j), 0);
    assert_true(firn_scratch_measure(firn_images_scratch(j.images)).written_bytes ==
                3.0 * IMAGE_BYTES);
    end(j);
}

static void a_full_scratch_costs_only_reads(void **state)
{
    (void)state;
    write_stack(1);
    job j = start(SHUFFLED, 0, (firn_scratch_options){.folder = "s", .keep_free_bytes = 1e18});
    assert_int_equal(read_all(j), DEPTH);
    assert_int_equal(read_all(j), DEPTH);
    end(j);

    /* It fills up in the middle of the third image. */
    struct rlimit usual;
    j = start(ROWS, 0, (firn_scratch_options){.folder = "s"});
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){5 * IMAGE_BYTES / 2, usual.rlim_max}),
                     0);
    int first = read_all(j);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(first, DEPTH);
    assert_int_equal(read_all(j), 2);
    end(j);
}

static void processes_share_a_file_and_jobs_do_not(void **state)
{
    (void)state;
    char path[256];
    write_stack(1);
    job one = start(ROWS, 0, (firn_scratch_options){.folder = "s", .job = 1});
    job same = start(ROWS, 0, (firn_scratch_options){.folder = "s", .job = 1});
    job other = start(ROWS, 0, (firn_scratch_options){.folder = "s", .job = 2});
    assert_int_equal(read_all(one), DEPTH);
    assert_int_equal(read_all(same), 0);
    assert_int_equal(read_all(other), DEPTH);
    end(one);
    end(same);
    assert_int_equal(list_scratch(path), 1);
    assert_int_equal(read_all(other), 0);
    end(other);
    assert_int_equal(list_scratch(path), 0);
}

static int reads_of_a_job(const char *rows, firn_scratch_options scratch)
{
    job j = start(rows, DEPTH, scratch);
    int count = read_all(j);
    end(j);
    return count;
}

static void a_kept_copy_is_reused_only_where_it_is_right(void **state)
{
    (void)state;
    char path[256];
    const firn_scratch_options reuse = {.folder = "s", .reuse = true};
    write_stack(1);
    assert_int_equal(reads_of_a_job(ROWS, reuse), DEPTH);
    assert_int_equal(reads_of_a_job(ROWS, (firn_scratch_options){.folder = "s", .keep = true}),
                     DEPTH);
    assert_int_equal(reads_of_a_job(SHUFFLED, reuse), 0);
    assert_int_equal(reads_of_a_job(ROWS, (firn_scratch_options){.folder = "s"}), DEPTH);
    assert_int_equal(list_scratch(path), 1);

    int descriptor = open(path, O_WRONLY);
    assert_int_equal(pwrite(descriptor, "damage", 6, 100), 6);
    close(descriptor);
    assert_int_equal(reads_of_a_job(ROWS, reuse), 1);
    write_stack(2);
    assert_int_equal(reads_of_a_job(ROWS, reuse), DEPTH);
}

static void a_shared_cache_has_the_room_of_all_and_one_copy(void **state)
{
    (void)state;
    write_stack(1);
    job jobs[2] = {start(SHUFFLED, 1, (firn_scratch_options){0}),
                   start(SHUFFLED, 1, (firn_scratch_options){0})};
    void *memory = calloc(1, firn_images_shared_cache_bytes(jobs[0].images));
    for (int i = 0; i < 2; i++)
        firn_images_share_cache(jobs[i].images, memory, 3);
    assert_int_equal(read_all(jobs[0]), DEPTH);
    assert_int_equal(read_all(jobs[1]), DEPTH - 3);
    end(jobs[0]);
    end(jobs[1]);
    free(memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(scratch_holds_what_memory_cannot),
        firn_test_in_folder(a_full_scratch_costs_only_reads),
        firn_test_in_folder(processes_share_a_file_and_jobs_do_not),
        firn_test_in_folder(a_kept_copy_is_reused_only_where_it_is_right),
        firn_test_in_folder(a_shared_cache_has_the_room_of_all_and_one_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
