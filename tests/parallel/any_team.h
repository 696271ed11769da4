/* The team of a test that runs alone or, if built with FIRN_TEST_MPI, on any number of ranks. */
#ifndef FIRN_TESTS_PARALLEL_ANY_TEAM_H
#define FIRN_TESTS_PARALLEL_ANY_TEAM_H

#include "parallel/team.h"
#include "tests/support/support.h"

#ifdef FIRN_TEST_MPI
#include "mpi/mpi_team.h"
#endif

static inline firn_team *firn_test_open_team(void)
{
#ifdef FIRN_TEST_MPI
    firn_team *team = NULL;
    firn_error err;
    assert_ok(firn_mpi_open(&(firn_mpi_options){0}, &team, &err), &err);
    return team;
#else
    static firn_team alone;
    alone = firn_team_of_one();
    return &alone;
#endif
}

static inline void firn_test_close_team(firn_team *team)
{
#ifdef FIRN_TEST_MPI
    firn_mpi_close(team);
#else
    (void)team;
#endif
}

#endif
