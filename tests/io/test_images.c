#include <sys/resource.h>
#include <sys/stat.h>

#include "io/host_memory.h"
#include "io/images/images.h"
#include "io/pixels.h"
#include "tests/io/fixtures.h"

enum { BOX = 32, PIXELS = BOX * BOX, DEPTH = 6, IMAGE_BYTES = PIXELS * sizeof(float) };

#define HEAD OPTICS_LABELS "1 2.0 32 300 2.7 0.1\n" PARTICLES
#define WHOLE_STACK HEAD "1@a.mrcs 1\n2@a.mrcs 1\n3@a.mrcs 1\n4@a.mrcs 1\n5@a.mrcs 1\n6@a.mrcs 1\n"

static firn_error err;
static float stored[DEPTH][PIXELS], image[PIXELS];
static const mrc_layout plain = {{BOX, BOX, DEPTH}, .mode = 2};

static void draw_images(int mode)
{
    firn_test_draws draws = {.seed = 1};
    for (int i = 0; i < DEPTH * PIXELS; i++)
        stored[i / PIXELS][i % PIXELS] = draw_value(&draws, mode);
}

static void write_stack(const char *path, mrc_layout layout)
{
    write_mrc(path, layout, (const float *)stored, DEPTH * PIXELS);
}

typedef struct {
    firn_particles *particles;
    firn_images *images;
} opened;

static opened open_normalising(const char *text, firn_images_options options)
{
    opened set = {load(text), NULL};
    assert_ok(firn_images_open(set.particles, &options, &set.images, &err), &err);
    return set;
}

/* To compare with the stored values. */
static opened open_with(const char *text, firn_images_options options)
{
    options.keep_grey_scale = true;
    return open_normalising(text, options);
}

static void close_set(opened set)
{
    firn_images_close(set.images);
    firn_particles_free(set.particles);
}

static void read_all(opened set, bool kept)
{
    for (int id = 0; id < set.particles->count; id++) {
        assert_ok(firn_images_read(set.images, id, kept, image, &err), &err);
        assert_memory_equal(stored[set.particles->image_index[id]], image, sizeof image);
    }
}

static void every_mode_reads_the_same_from_file_and_cache(void **state)
{
    (void)state;
    static const int modes[] = {0, 1, 2, 6, 12, 101}, bits[] = {8, 16, 32, 16, 16, 4};
    for (int trial = 0; trial < 12; trial++) {
        draw_images(modes[trial / 2]);
        write_stack("a.mrc", (mrc_layout){{BOX, BOX, DEPTH},
                                          modes[trial / 2],
                                          .big_endian = trial % 2,
                                          .extended_bytes = trial});
        opened set = open_with(HEAD "6@a.mrc 1\n2@a.mrc:mrcs 1\n6@a.mrc 1\n",
                               (firn_images_options){.max_memory_bytes = -1});
        read_all(set, false);
        read_all(set, false);
        assert_int_equal(2 * PIXELS * bits[trial / 2] / 8,
                         firn_images_measure(set.images).file_bytes);
        const int64_t order[] = {1, 0, 2};
        assert_memory_equal(order, firn_images_file_order(set.images), sizeof order);
        close_set(set);
    }
}

/* Images 3 to 5 are of a stack that is normalised as it is read, and one of them is constant. */
static void float16_stacks_are_read_as_they_are(void **state)
{
    (void)state;
    draw_images(12);
    write_stack("a.mrcs", (mrc_layout){{BOX, BOX, DEPTH}, .mode = 12});
    write_stack("other.mrcs", (mrc_layout){{BOX, BOX, DEPTH}, .mode = 12, .big_endian = true});
    for (int i = 0; i < DEPTH * PIXELS; i++)
        stored[i / PIXELS][i % PIXELS] = i / PIXELS == 2 ? 1 : (float)(100 + i * i % 37);
    write_stack("b.mrcs", (mrc_layout){{BOX, BOX, DEPTH}, .mode = 12});
    opened set = open_with(HEAD "1@a.mrcs 1\n1@other.mrcs 1\n", (firn_images_options){0});
    assert_false(firn_images_are_float16(set.images));
    close_set(set);

    set = open_normalising(HEAD "1@a.mrcs 1\n2@a.mrcs 1\n1@b.mrcs 1\n2@b.mrcs 1\n3@b.mrcs 1\n",
                           (firn_images_options){.max_memory_bytes = -1});
    assert_true(firn_images_are_float16(set.images));
    uint16_t halves[PIXELS], expected[PIXELS];
    for (int turn = 0; turn < 8; turn++) { /* from the files, and then from the cache */
        assert_ok(firn_images_read_float16(set.images, turn % 4, false, halves, &err), &err);
        assert_ok(firn_images_read(set.images, turn % 4, false, image, &err), &err);
        firn_pixels_encode_float16(image, PIXELS, expected);
        assert_memory_equal(expected, halves, sizeof halves);
    }
    assert_true(fabsf(image[0]) < 10);
    assert_fails(firn_images_read_float16(set.images, 4, false, halves, &err), &err, "constant");
    close_set(set);
}

static void the_cache_keeps_to_its_limit(void **state)
{
    (void)state;
    static const struct {
        firn_images_options options;
        bool kept;
        int cached;
    } cases[] = {
        {{.max_memory_bytes = 0}, false, 0},
        {{.max_memory_bytes = 3 * IMAGE_BYTES - 1}, false, 2},
        {{.max_memory_bytes = 0, .preread = true}, false, DEPTH},
        {{.max_memory_bytes = -1}, true, 0},
    };
    draw_images(2);
    write_stack("a.mrcs", plain);
    for (int c = 0; c < COUNT(cases); c++) {
        opened set = open_with(WHOLE_STACK, cases[c].options);
        read_all(set, cases[c].kept);
        read_all(set, cases[c].kept);
        firn_images_usage usage = firn_images_measure(set.images);
        assert_int_equal(cases[c].cached * IMAGE_BYTES, usage.used_bytes);
        assert_int_equal((2 * DEPTH - cases[c].cached) * IMAGE_BYTES, usage.file_bytes);
        close_set(set);
    }
}

static void threads_read_more_stacks_than_may_be_open(void **state)
{
    (void)state;
    enum { STACKS = 150 };
    draw_images(2);
    firn_text text = {0};
    firn_text_printf(&text, HEAD);
    for (int s = 0; s < STACKS; s++) {
        char path[32];
        snprintf(path, sizeof path, "s%d.mrcs", s);
        stored[1][0] = (float)s / 64;
        write_stack(path, plain);
        firn_text_printf(&text, "2@%s 1\n", path);
    }
    struct rlimit before;
    assert_int_equal(0, getrlimit(RLIMIT_NOFILE, &before));
    assert_int_equal(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){40, before.rlim_max}));
    opened set = open_with(firn_text_string(&text),
                           (firn_images_options){4, .max_memory_bytes = 20 * IMAGE_BYTES});
    int right = 0;
#pragma omp parallel for num_threads(8) schedule(dynamic) reduction(+ : right)
    for (int i = 0; i < 20 * STACKS; i++) {
        firn_error own;
        float values[PIXELS];
        int id = i / 2 * 7 % STACKS;
        right += firn_images_read(set.images, id, false, values, &own) == FIRN_OK &&
                 values[0] == (float)id / 64 && values[PIXELS - 1] == stored[1][PIXELS - 1];
    }
    assert_int_equal(0, setrlimit(RLIMIT_NOFILE, &before));
    assert_int_equal(20 * STACKS, right);
    assert_close(firn_images_backgrounds(set.images).count, STACKS, 0);
    close_set(set);
    firn_text_free(&text);
}

static void assert_open_fails(const char *text, const char *cause)
{
    firn_particles *particles = load(text);
    firn_images *images = NULL;
    assert_fails(firn_images_open(particles, &(firn_images_options){0}, &images, &err), &err,
                 cause);
    assert_contains(err.message, "'in.star'");
    assert_null(images);
    firn_particles_free(particles);
}

static void bad_stacks_are_refused_by_row_and_name(void **state)
{
    (void)state;
    static const struct {
        mrc_layout layout;
        const char *cause;
    } cases[] = {
        {{{BOX, BOX, DEPTH}, 2, .missing_bytes = 1}, "line 14: 'a.mrcs': the file is truncated"},
        {{{BOX, BOX, DEPTH}, 2, .gzipped = true}, "line 14: 'a.mrcs': the stack is gzipped"},
        {{{BOX, BOX, DEPTH}, 2, .axes = {2, 1, 3}}, "'a.mrcs': its axes are in the order 2, 1, 3"},
        {{{BOX, 16, DEPTH}, .mode = 2}, "32 x 16 pixels"},
        {{{16, 16, DEPTH}, .mode = 2}, "line 14: 'a.mrcs' has box 16, but the rlnImageSize"},
        {{{BOX, BOX, 5}, .mode = 2}, "line 19: image 6 is past the end of 'a.mrcs', which holds 5"},
    };
    assert_open_fails(WHOLE_STACK, "line 14: 'a.mrcs' does not exist");
    for (int c = 0; c < COUNT(cases); c++) {
        write_stack("a.mrcs", cases[c].layout);
        assert_open_fails(WHOLE_STACK, cases[c].cause);
    }
    assert_open_fails(HEAD "a.mrcs 1\n", "'a.mrcs' holds 5 images, and the row gives no number");
    assert_open_fails(HEAD "1@. 1\n", "Is a directory");

    firn_text text = {0};
    firn_text_printf(&text, HEAD);
    for (int s = 0; s < 123; s++)
        firn_text_printf(&text, "1@gone%d 1\n2@gone%d 1\n", s, s);
    assert_open_fails(firn_text_string(&text), "'gone19' does not exist");
    assert_contains(err.message, "123");
    assert_null(strstr(err.message, "gone20"));
    firn_text_free(&text);
}

static void stacks_are_also_sought_beside_the_star_file(void **state)
{
    (void)state;
    assert_int_equal(0, mkdir("job", 0777));
    firn_test_write_text("job/in.star", WHOLE_STACK);
    opened set = {0};
    firn_images_options options = {.keep_grey_scale = true};
    assert_ok(
        firn_particles_load("job/in.star", &(firn_particles_options){0}, &set.particles, &err),
        &err);
    assert_fails(firn_images_open(set.particles, &options, &set.images, &err), &err,
                 "'a.mrcs' does not exist, nor does 'job/a.mrcs'");
    /* The second stack, in the working directory, wins over the first. */
    for (int pass = 0; pass < 2; pass++) {
        draw_images(pass ? 0 : 2);
        write_stack(pass ? "a.mrcs" : "job/a.mrcs", plain);
        firn_images_close(set.images);
        assert_ok(firn_images_open(set.particles, &options, &set.images, &err), &err);
        read_all(set, false);
    }
    close_set(set);
}

static void unusable_images_are_named_at_every_read(void **state)
{
    (void)state;
    draw_images(2);
    stored[0][3] = 50; /* a hot pixel, not an extreme one */
    stored[1][2 * BOX + 5] = NAN;
    memset(stored[2], 0, sizeof stored[2]);
    stored[3][7] = -1e4f;
    stored[4][9] = 1e30f;
    write_stack("a.mrcs", plain);
    const char *causes[DEPTH] = {
        NULL,
        "line 15: image 2 of 'a.mrcs': pixel (5, 2) is not finite",
        "line 16: image 3 of 'a.mrcs': the image is constant",
        "line 17: image 4 of 'a.mrcs': pixel (7, 0) is an extreme outlier",
        "line 18: image 5 of 'a.mrcs': pixel (9, 0) is an extreme outlier",
    };
    opened set = open_with(WHOLE_STACK, (firn_images_options){3, .max_memory_bytes = -1});
    bool unusable[DEPTH];
    int64_t count = 0;
    firn_error report;
    assert_ok(firn_images_find_unusable(set.images, unusable, &count, &report, &err), &err);
    assert_int_equal(4, count);
    for (int id = 0; id < DEPTH; id++) {
        assert_int_equal(causes[id] != NULL, unusable[id]);
        firn_status status = firn_images_read(set.images, id, false, image, &err);
        assert_int_equal(causes[id] ? FIRN_BAD_INPUT : FIRN_OK, status);
        if (causes[id]) {
            assert_contains(err.message, causes[id]);
            assert_contains(report.message, causes[id]);
        }
    }
    close_set(set);
}

static void a_stack_cut_while_in_use_is_an_error(void **state)
{
    (void)state;
    draw_images(2);
    write_stack("a.mrcs", plain);
    opened set = open_with(WHOLE_STACK, (firn_images_options){0});
    assert_int_equal(0, truncate("a.mrcs", 1024 + 5 * IMAGE_BYTES + 8));
    int64_t count = 0;
    firn_error report;
    assert_int_equal(FIRN_IO_ERROR,
                     firn_images_find_unusable(set.images, NULL, &count, &report, &err));
    assert_contains(err.message, "cannot read 'a.mrcs': it now ends");
    write_stack("a.mrcs", plain);
    read_all(set, false);
    close_set(set);
}

static void images_beyond_four_gigabytes_are_reached(void **state)
{
    (void)state;
    enum { MANY = 1100000 };
    draw_images(2);
    write_mrc("a.mrcs", (mrc_layout){{BOX, BOX, MANY}, .mode = 2}, stored[0], PIXELS);
    FILE *file = fopen("a.mrcs", "r+b"); /* the gap is a hole, and takes no space */
    assert_that(file);
    assert_int_equal(0, fseeko(file, 1024 + (off_t)(MANY - 1) * IMAGE_BYTES, SEEK_SET));
    assert_int_equal(1, fwrite(stored[1], IMAGE_BYTES, 1, file));
    assert_int_equal(0, fclose(file));
    opened set = open_with(HEAD "1100000@a.mrcs 1\n", (firn_images_options){0});
    assert_ok(firn_images_read(set.images, 0, false, image, &err), &err);
    assert_memory_equal(stored[1], image, sizeof image);
    close_set(set);
}

/* One odd image, as a pick beside an edge gives, does not make its stack unnormalised. */
static void only_unnormalised_stacks_are_normalised(void **state)
{
    (void)state;
    static float clean[DEPTH][PIXELS];
    for (int scaled = 0; scaled < 2; scaled++) {
        draw_images(2);
        memcpy(clean, stored, sizeof clean);
        for (int i = 0; i < DEPTH * PIXELS; i++) {
            float *value = &stored[i / PIXELS][i % PIXELS];
            *value = scaled ? 3 * *value + 7000 : i < PIXELS ? *value + 1 : *value;
        }
        write_stack("a.mrcs", plain);
        opened set = open_normalising(WHOLE_STACK, (firn_images_options){.max_memory_bytes = -1});
        for (int turn = 0; turn < 2 * DEPTH; turn++) {
            int id = turn % DEPTH;
            assert_ok(firn_images_read(set.images, id, false, image, &err), &err);
            if (!scaled)
                assert_memory_equal(stored[id], image, sizeof image);
            /* Three standard errors of the mean and the deviation of 227 pixels. */
            for (int i = 0; scaled && i < PIXELS; i++)
                assert_close(image[i], clean[id][i], 0.2 + 0.15 * fabsf(clean[id][i]));
        }
        firn_backgrounds sums = firn_images_backgrounds(set.images);
        assert_close(sums.count, DEPTH, 0);
        assert_close(sums.unnormalised_count, scaled * DEPTH, 0);
        assert_close(sums.mean_sum / DEPTH, scaled * 7000, 0.2);
        assert_close(sums.deviation_sum / DEPTH, scaled * 3, 0.1);
        close_set(set);
    }
}

static void the_lowest_control_group_limit_counts(void **state)
{
    (void)state;
    assert_ok(firn_folder_create("root/job/step", &err), &err);
    assert_ok(firn_folder_create("root/memory/old", &err), &err);
    firn_test_write_text("root/job/step/memory.max", "max\n");
    firn_test_write_text("root/job/memory.max", "8000000000\n");
    firn_test_write_text("root/memory/old/memory.limit_in_bytes", "5000\n");
    firn_test_write_text("list", "0::/job/step\n");
    assert_int_equal(8000000000, firn_cgroup_limit_bytes("list", "root"));
    firn_test_write_text("list", "3:cpu:/job\n4:memory:/old\n");
    assert_int_equal(5000, firn_cgroup_limit_bytes("list", "root"));
    assert_int_equal(INT64_MAX, firn_cgroup_limit_bytes("absent", "root"));
}

static void slurm_and_the_address_space_bound_the_allowance(void **state)
{
    (void)state;
    static const char *const names[] = {"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU",
                                        "SLURM_MEM_PER_GPU"};
    static const int mebibytes[] = {10, 80, 20};
    setenv("SLURM_CPUS_ON_NODE", "8", 1);
    setenv("SLURM_GPUS_ON_NODE", "2", 1);
    for (int i = 0; i < 3; i++)
        unsetenv(names[i]);
    int64_t all = firn_host_memory_allowance_bytes();
    for (int i = 0; i < 3; i++) {
        setenv(names[i], "10", 1);
        assert_int_equal(mebibytes[i] << 20, firn_host_memory_allowance_bytes());
        setenv(names[i], "0", 1);
        assert_int_equal(all, firn_host_memory_allowance_bytes());
    }
#ifndef __SANITIZE_ADDRESS__ /* which needs terabytes of addresses */
    struct rlimit before;
    assert_int_equal(0, getrlimit(RLIMIT_AS, &before));
    assert_int_equal(0, setrlimit(RLIMIT_AS, &(struct rlimit){all / 2, before.rlim_max}));
    int64_t limited = firn_host_memory_allowance_bytes();
    assert_int_equal(0, setrlimit(RLIMIT_AS, &before));
    assert_int_equal(all / 2, limited);
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(every_mode_reads_the_same_from_file_and_cache),
        firn_test_in_folder(float16_stacks_are_read_as_they_are),
        firn_test_in_folder(the_cache_keeps_to_its_limit),
        firn_test_in_folder(threads_read_more_stacks_than_may_be_open),
        firn_test_in_folder(bad_stacks_are_refused_by_row_and_name),
        firn_test_in_folder(stacks_are_also_sought_beside_the_star_file),
        firn_test_in_folder(unusable_images_are_named_at_every_read),
        firn_test_in_folder(a_stack_cut_while_in_use_is_an_error),
        firn_test_in_folder(images_beyond_four_gigabytes_are_reached),
        firn_test_in_folder(only_unnormalised_stacks_are_normalised),
        firn_test_in_folder(the_lowest_control_group_limit_counts),
        cmocka_unit_test(slurm_and_the_address_space_bound_the_allowance),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
