# shellcheck shell=bash
# Functions that the other scripts share.

# install_packages PACKAGE...: installs Debian packages, as root or through sudo.
install_packages() {
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    # sudo may ask for a password only when somebody is there to type it.
    [ "$(id -u)" = 0 ] || [ -t 0 ] || as_root+=(--non-interactive)
    echo "Installing $* from Debian's packages" >&2
    if ! command -v apt-get >/dev/null ||
        ! "${as_root[@]}" apt-get update -qq >&2 ||
        ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "$@" >&2; then
        echo "Could not install $*. Install it yourself, then run this again." >&2
        return 1
    fi
}

# need PROGRAM [PACKAGE...]: makes sure that PROGRAM is on PATH. The package defaults to its name.
need() {
    local program=$1
    shift
    command -v "$program" >/dev/null || install_packages "${@:-$program}"
}
