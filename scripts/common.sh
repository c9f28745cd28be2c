# shellcheck shell=bash
# Shared by the scripts here: installs what the machine lacks, and builds into build/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
missing=()
optional=()

has_header() {
    cc -D__HIP_PLATFORM_AMD__ -E -x c -include "$1" /dev/null
}

# need PACKAGE PROBE...: the Debian package is missing if the probe fails.
need() {
    "${@:2}" >/dev/null 2>&1 || missing+=("$1")
}

# want PACKAGE PROBE...: likewise, for a package that some releases don't have.
want() {
    "${@:2}" >/dev/null 2>&1 || optional+=("$1")
}

need_build_tools() {
    need build-essential has_header omp.h
    need cmake command -v cmake
    need ninja-build command -v ninja
    need ocl-icd-opencl-dev has_header CL/cl.h
}

install_missing() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq) package

    ((${#missing[@]} + ${#optional[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Please install your system's versions of these Debian packages:" \
            "${missing[@]}" "${optional[@]}" >&2
        ((${#missing[@]} == 0)) || exit 1
        return 0
    fi
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" update >&2
    for package in "${optional[@]}"; do
        if apt-cache show "$package" >/dev/null 2>&1; then
            missing+=("$package")
        else
            echo "This system has no package $package; what needs it is left out." >&2
        fi
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
}

# configure CMAKE_OPTION...
configure() {
    # The variable, unlike -G, yields to the generator of a build folder that exists.
    CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$build" --log-level=NOTICE "$@" >&2
}
