#include "parallel/versions.h"
#include "tests/support/support.h"

static void banners_give_name_and_version(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4", "Open MPI 4.1.4"},
        {"mpirun (Open MPI) 5.0.10\n\nReport bugs", "Open MPI 5.0.10"},
        {"mpiexec (OpenRTE) 4.0.3", "Open MPI 4.0.3"},
        {"MPICH Version:\t4.0.2\nMPICH Release date:\tThu Apr  7", "MPICH 4.0.2"},
        {"HYDRA build details:\n    Version:          4.0.2\n", "MPICH 4.0.2"},
        {"MVAPICH2 Version      :\t2.3.7\n", "MVAPICH 2.3.7"},
        {"Intel(R) MPI Library 2021.10 for Linux* OS", "Intel MPI 2021.10.0"},
        {"Open MPI v4.1.7a1, package: Open MPI root@hpc", "Open MPI 4.1.7a1"},
        {"Open MPI", "Open MPI 0.0.0"},
        {"Another MPI 1, with more", "Another MPI 1"},
        {"", ""},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assert_string_equal(cases[i][1], firn_mpi_version_parse(cases[i][0]).text);
        assert_string_equal(cases[i][1], firn_mpi_version_parse(cases[i][1]).text);
    }
}

static void only_related_libraries_and_launchers_pass(void **state)
{
    (void)state;
    firn_error err;
    assert_ok(firn_mpi_check_loaded("Open MPI 4.1.4", "Open MPI 5.0.1", &err), &err);
    assert_ok(firn_mpi_check_loaded("MPICH 4.0.2", "Intel MPI 2021.10.0", &err), &err);
    assert_ok(firn_mpi_check_loaded("MPI 3.1", "MPICH 4.0.2", &err), &err);
    assert_int_not_equal(FIRN_OK, firn_mpi_check_loaded("Open MPI 5.0.1", "Open MPI 4.1.4", &err));
    assert_int_not_equal(FIRN_OK, firn_mpi_check_loaded("Open MPI 4.1.4", "MPICH 4.0.2", &err));
    assert_contains(err.message, "built with Open MPI 4.1.4 but has loaded MPICH 4.0.2");

    assert_ok(firn_mpi_check_launcher("mpirun (Open MPI) 4.1.6", "Open MPI 4.1.4", &err), &err);
    assert_int_not_equal(FIRN_OK, firn_mpi_check_launcher("Open MPI 5.0.1", "Open MPI 4.1", &err));
    assert_int_not_equal(FIRN_OK, firn_mpi_check_launcher("HYDRA 4.0.2", "Open MPI 4.1.4", &err));
}

static void the_faulty_releases_of_open_mpi_are_named(void **state)
{
    (void)state;
    firn_error err;
    assert_ok(firn_mpi_check_known_faults("Open MPI 4.1.2", &err), &err);
    assert_ok(firn_mpi_check_known_faults("MPICH 4.0.3", &err), &err);
    assert_int_not_equal(FIRN_OK, firn_mpi_check_known_faults("Open MPI 4.1.1", &err));
    assert_contains(err.message, "may crash");
    assert_int_not_equal(FIRN_OK, firn_mpi_check_known_faults("Open MPI v4.0.3, package", &err));
    assert_contains(err.message, "4.0.3 is known to crash");
    assert_contains(err.message, "use Open MPI 4.1.7, or 5.0.4 or later");
}

static void the_releases_that_run_ucx_on_one_thread_are_known(void **state)
{
    (void)state;
    const char *const faulty[] = {"Open MPI 4.0.0", "Open MPI 4.1.6",    "Open MPI 4.1.7a1",
                                  "Open MPI 5.0.0", "Open MPI 5.0.0rc2", "Open MPI 5.0.3"};
    const char *const sound[] = {"Open MPI 4.1.7", "Open MPI 4.1.8",    "Open MPI 4.1.9a1",
                                 "Open MPI 5.0.4", "Open MPI 6.0.0rc1", "MPICH 4.0.2"};
    for (size_t i = 0; i < sizeof faulty / sizeof *faulty; i++) {
        assert_true(firn_mpi_ignores_serialized(faulty[i]));
        assert_false(firn_mpi_ignores_serialized(sound[i]));
    }
}

static void a_driver_needs_the_major_version_of_the_toolkit(void **state)
{
    (void)state;
    firn_error err;
    assert_ok(firn_cuda_check_driver(12020, 12040, &err), &err);
    assert_ok(firn_cuda_check_driver(13000, 11080, &err), &err);
    assert_int_not_equal(FIRN_OK, firn_cuda_check_driver(0, 13000, &err));
    assert_int_not_equal(FIRN_OK, firn_cuda_check_driver(12080, 13000, &err));
    assert_contains(err.message, "supports CUDA 12.8, but firn was built with CUDA 13.0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(banners_give_name_and_version),
        cmocka_unit_test(only_related_libraries_and_launchers_pass),
        cmocka_unit_test(the_faulty_releases_of_open_mpi_are_named),
        cmocka_unit_test(the_releases_that_run_ucx_on_one_thread_are_known),
        cmocka_unit_test(a_driver_needs_the_major_version_of_the_toolkit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
