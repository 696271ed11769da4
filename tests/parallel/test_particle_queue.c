#include "base/random.h"
#include "parallel/particle_queue.h"
#include "tests/support/support.h"

enum { MOST = 300, RUNS = 4 };

/* Two halves and two geometries, stored in the reverse of their ids. */
typedef struct {
    firn_particles particles;
    int32_t half[MOST], optics_group[MOST], geometry_of_optics[2];
    int64_t file_order[MOST];
    firn_vector directions[MOST];
    firn_particle_queue *queue;
    uint32_t draws;
} fixture;

static int draw(fixture *f, int count)
{
    return (int)(count * firn_random_uniform((firn_draw_key){1, FIRN_DRAW_TEST, 0, 0}, f->draws++));
}

static void open_queue(fixture *f, int count, int worker_count)
{
    firn_error err;
    *f = (fixture){.geometry_of_optics = {0, 1}};
    f->particles = (firn_particles){.count = count,
                                    .geometry_count = 2,
                                    .half = f->half,
                                    .optics_group = f->optics_group,
                                    .geometry_of_optics = f->geometry_of_optics};
    for (int id = 0; id < count; id++) {
        f->half[id] = 1 + draw(f, 2);
        f->optics_group[id] = draw(f, 2);
        f->file_order[id] = count - 1 - id;
        f->directions[id] = firn_viewing_direction(45 + 90 * draw(f, 2), 60);
    }
    assert_ok(firn_particle_queue_create(&f->particles, f->file_order, FIRN_SPLIT_BY_HALF_SET,
                                         worker_count, &f->queue, &err),
              &err);
}

static firn_vector direction_of(const void *f, int64_t id)
{
    return ((const fixture *)f)->directions[id];
}

static int run_of(const fixture *f, int64_t id)
{
    return 2 * (f->half[id] - 1) + f->optics_group[id];
}

static void take_all_at_random(fixture *f, int worker_count)
{
    int taken[MOST] = {0};
    for (int run = 0; run < RUNS; run++) {
        for (;;) {
            int wanted = 1 + draw(f, 20);
            firn_id_list batch =
                firn_particle_queue_take(f->queue, run, draw(f, worker_count), wanted);
            assert_true(batch.count <= wanted);
            if (batch.count == 0)
                break;
            for (int i = 0; i < batch.count; i++) {
                assert_int_equal(run_of(f, batch.ids[i]), run);
                taken[batch.ids[i]]++;
            }
        }
    }
    for (int id = 0; id < f->particles.count; id++)
        assert_int_equal(taken[id], 1);
}

static void every_particle_is_handed_out_once_whoever_asks(void **state)
{
    (void)state;
    static fixture f;
    const int cases[][2] = {{MOST, 1}, {MOST, 3}, {MOST, 7}, {3, 8}};
    for (int i = 0; i < 4; i++) {
        open_queue(&f, cases[i][0], cases[i][1]);
        for (int iteration = 0; iteration < 3; iteration++) {
            firn_particle_queue_reset(f.queue);
            if (iteration == 1)
                firn_particle_queue_sort(f.queue, direction_of, &f);
            take_all_at_random(&f, cases[i][1]);
        }
        firn_particle_queue_free(f.queue);
    }
}

static void workers_first_get_the_images_that_they_have_loaded(void **state)
{
    (void)state;
    static fixture f;
    firn_error err;
    int holder[MOST];
    int64_t total = 0;
    open_queue(&f, MOST, 3);
    for (int worker = 0; worker < 3; worker++) {
        int64_t *ids = NULL, count = 0;
        assert_ok(firn_particle_queue_share(f.queue, worker, &ids, &count, &err), &err);
        for (int i = 0; i < count; i++) {
            holder[ids[i]] = worker;
            assert_true(i == 0 || ids[i] < ids[i - 1]);
        }
        total += count;
        free(ids);
    }
    assert_int_equal(total, MOST);

    firn_particle_queue_sort(f.queue, direction_of, &f);
    for (int i = 0; i < 3 * RUNS; i++) {
        if (!firn_particle_queue_is_home(f.queue, i / 3, i % 3))
            continue;
        firn_id_list upcoming = firn_particle_queue_peek(f.queue, 0, i % 3, MOST);
        firn_id_list batch = firn_particle_queue_take(f.queue, i / 3, i % 3, MOST);
        assert_true(batch.count > 0 && batch.count == upcoming.count && batch.ids == upcoming.ids);
        for (int k = 0; k < batch.count; k++)
            assert_int_equal(holder[batch.ids[k]], i % 3);
    }
    firn_particle_queue_free(f.queue);
}

static void only_the_middle_worker_has_parts_of_both_halves(void **state)
{
    (void)state;
    static fixture f;
    for (int count = 1; count <= 5; count++) {
        open_queue(&f, MOST, count);
        assert_int_equal(
            firn_particle_queue_left(f.queue, 0) + firn_particle_queue_left(f.queue, 2), MOST);
        for (int i = 0; i < count * RUNS; i++) {
            int worker = i / RUNS, run = i % RUNS, lead = 2 * worker + 1 - count;
            bool is_home = run < 2 ? lead <= 0 : lead >= 0;
            assert_int_equal(firn_particle_queue_is_home(f.queue, run, worker), is_home);
            assert_int_equal(firn_particle_queue_turn(f.queue, run, worker),
                             lead > 0 ? run ^ 2 : run);
        }
        firn_particle_queue_free(f.queue);
    }
}

static void a_local_search_takes_like_directions_together(void **state)
{
    (void)state;
    static fixture f;
    open_queue(&f, MOST, 1);
    firn_particle_queue_sort(f.queue, direction_of, &f);
    firn_id_list all = firn_particle_queue_take(f.queue, 0, 0, MOST);
    int turns = 0;
    for (int i = 1; i < all.count; i++)
        turns += f.directions[all.ids[i]].x != f.directions[all.ids[i - 1]].x;
    assert_int_equal(turns, 1);
    firn_particle_queue_free(f.queue);
}

static void a_subset_is_handed_out_alone_until_the_next_reset(void **state)
{
    (void)state;
    static fixture f;
    bool chosen[MOST];
    int taken[MOST] = {0};
    open_queue(&f, MOST, 3);
    for (int id = 0; id < MOST; id++)
        chosen[id] = draw(&f, 3) == 0;
    firn_particle_queue_restrict(f.queue, chosen);
    for (int run = 0; run < RUNS; run++)
        for (firn_id_list batch; (batch = firn_particle_queue_take(f.queue, run, 1, 7)).count > 0;)
            for (int i = 0; i < batch.count; i++)
                taken[batch.ids[i]]++;
    for (int id = 0; id < MOST; id++)
        assert_int_equal(taken[id], chosen[id]);
    firn_particle_queue_reset(f.queue);
    take_all_at_random(&f, 3);
    firn_particle_queue_free(f.queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_particle_is_handed_out_once_whoever_asks),
        cmocka_unit_test(workers_first_get_the_images_that_they_have_loaded),
        cmocka_unit_test(only_the_middle_worker_has_parts_of_both_halves),
        cmocka_unit_test(a_local_search_takes_like_directions_together),
        cmocka_unit_test(a_subset_is_handed_out_alone_until_the_next_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
