# shellcheck shell=bash
# What the scripts share: installing packages and building. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${FIRN_BUILD:-$root/build}")
cores=$(env -u OMP_NUM_THREADS nproc)

say() {
    printf '==> %s\n' "$*"
}

die() {
    printf 'ERROR: %s\n' "$*" >&2
    exit 1
}

# install_packages NAME...: installs the Debian packages that are missing. A failure is only a
# warning, since the same software may have come from elsewhere, as it does on a cluster.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "No apt-get here; assuming the equivalents of: $*"
        return
    fi
    local name missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for name in "$@"; do
        [[ $(dpkg-query -W -f '<${db:Status-Status}>' "$name" 2>/dev/null) == *'<installed>'* ]] ||
            missing+=("$name")
    done
    ((${#missing[@]})) || return 0

    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    say "Installing missing packages$( ((EUID == 0)) || echo ' with sudo'): ${missing[*]}"
    "${apt[@]}" update || true # one unreachable repository need not stop the rest
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        echo "WARNING: could not install ${missing[*]}; going on without them" >&2
}

# install_build_packages [NAME...]: what the build needs, and these too.
install_build_packages() {
    install_packages build-essential cmake file ninja-build pkg-config zlib1g-dev libfftw3-dev \
        libpng-dev libtiff-dev librandom123-dev libopenmpi-dev openmpi-bin "$@"
}

# What the tests of clusters need: Slurm, network namespaces, and the mpirun of another MPI. The
# system's mpirun and mpicc stay what they were. Only for machines that exist to run tests, since
# Debian starts the daemons that it installs.
install_cluster_packages() {
    local name
    local -A chosen=()
    for name in mpi mpirun; do
        chosen[$name]=$(readlink "/etc/alternatives/$name") || unset "chosen[$name]"
    done
    install_packages iproute2 mpich munge slurm-wlm
    for name in "${!chosen[@]}"; do
        [[ $(readlink "/etc/alternatives/$name") == "${chosen[$name]}" ]] && continue
        local restore=(update-alternatives --set "$name" "${chosen[$name]}")
        ((EUID == 0)) || restore=(sudo "${restore[@]}")
        "${restore[@]}"
    done
}

# configure FOLDER [CMAKE_OPTION...]: prints only warnings and errors.
configure() {
    local folder=$1 generator=()
    shift
    if [[ ! -f $folder/CMakeCache.txt ]] && command -v ninja >/dev/null; then
        generator=(-G Ninja)
    fi
    # NVIDIA's packages do not put the toolkit on PATH.
    PATH=$PATH:/usr/local/cuda/bin cmake -S "$root" -B "$folder" "${generator[@]}" "$@" >/dev/null
}

# build_firn [CMAKE_OPTION...]: builds into $build whatever is out of date.
build_firn() {
    say "Building in $build"
    configure "$build" "$@"
    cmake --build "$build" --parallel "$cores"
}

# python_with MODULES: prints the first interpreter that can import them, as in "numpy, pytest".
python_with() {
    local python
    for python in python3 /usr/bin/python3; do
        "$python" -c "import sys, $1; print(sys.executable)" 2>/dev/null && return
    done
    return 1
}

# Lets Open MPI (4 or 5) run as root and with more ranks than cores, and leaves threads unbound.
allow_mpirun() {
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
    export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    export PRTE_MCA_hwloc_default_binding_policy=none
    # Open MPI 4 will not start without an ssh client, even on one machine.
    command -v ssh >/dev/null || export OMPI_MCA_plm_rsh_agent=false
}
