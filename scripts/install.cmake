# What is installed beside the programs, and the packages that CPack makes of it all.
get_property(programs GLOBAL PROPERTY FIRN_PROGRAMS)
get_property(twins GLOBAL PROPERTY FIRN_TWINS)
set(stage ${PROJECT_BINARY_DIR}/install-stage)
set(shared ${CMAKE_INSTALL_DATADIR}/firn)
file(MAKE_DIRECTORY ${stage})

# Relative, so that the installation can move.
set(links ${CMAKE_INSTALL_LIBEXECDIR}/firn/relion-compat)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_BINDIR
    BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBEXECDIR}/firn/relion-compat OUTPUT_VARIABLE to_programs)
foreach(name ${twins})
    file(CREATE_LINK ${to_programs}/firn_${name} ${stage}/relion_${name} SYMBOLIC)
    install(FILES ${stage}/relion_${name} DESTINATION ${links})
endforeach()

# Each program prints its own pages, from its table of options.
foreach(name ${programs})
    install(CODE "
        execute_process(COMMAND \"$<TARGET_FILE:${name}_program>\" --help_manual
            OUTPUT_FILE \"${stage}/${name}.1\" COMMAND_ERROR_IS_FATAL ANY)
        execute_process(COMMAND \"$<TARGET_FILE:${name}_program>\" --help_completion
            OUTPUT_FILE \"${stage}/${name}\" COMMAND_ERROR_IS_FATAL ANY)")
    install(FILES ${stage}/${name}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    install(FILES ${stage}/${name} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()

install(DIRECTORY scripts/queue DESTINATION ${shared})

# The regression runs keep the layout of the checkout. The file bindir leads them to the programs.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_BINDIR
    BASE_DIRECTORY ${CMAKE_INSTALL_FULL_DATADIR}/firn/scripts OUTPUT_VARIABLE from_scripts)
file(WRITE ${stage}/bindir "${from_scripts}\n")
install(PROGRAMS scripts/regress DESTINATION ${shared}/scripts)
install(FILES scripts/common.sh ${stage}/bindir DESTINATION ${shared}/scripts)
install(DIRECTORY scripts/regression scripts/bench DESTINATION ${shared}/scripts
    FILES_MATCHING PATTERN "*.py" PATTERN __pycache__ EXCLUDE)
install(FILES data/regression.txt DESTINATION ${shared}/data)
install(DIRECTORY data/checkpoint-1 DESTINATION ${shared}/data)

install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
find_program(FILE_UTILITY file)
if(DPKG_SHLIBDEPS AND FILE_UTILITY)
    list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_CONTACT "The firn project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Fast cryo-EM refinement with RELION's command lines and files")
set(CPACK_PACKAGE_DESCRIPTION "Classification, refinement and the programs around them, on CPUs and GPUs.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3, python3-numpy")
if(TARGET firn_mpi)
    set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
endif()
include(CPack)
