# cmake -DSOURCE=... -DOUTPUT=... -DGPU=... -DMPI=... -P version.cmake defines what version.h declares.
set(commit "")
if(EXISTS ${SOURCE}/.git)
    execute_process(COMMAND git --no-optional-locks -C ${SOURCE} describe --always --abbrev=12
        --exclude=* --dirty=-modified
        OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(commit STREQUAL "")
    set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY ESCAPE_QUOTES CONTENT [[
#include "base/version.h"

const char firn_build_commit[] = "@commit@";
const char firn_build_backends[] = "CPU@GPU@";
const char firn_build_mpi[] = "@MPI@";
]])
