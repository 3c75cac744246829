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

# The two functions below install what scripts/tools pins, under target/, and again when it changes.
tools=$(cd "$(dirname "${BASH_SOURCE[0]}")/tools" && pwd)

# need_python: sets $venv to the one virtual environment that all scripts share.
need_python() {
    venv=${tools%/scripts/tools}/target/venv
    cmp -s "$tools/requirements.txt" "$venv/installed" && [ -x "$venv/bin/python" ] && return
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --requirement "$tools/requirements.txt" >&2
    cp "$tools/requirements.txt" "$venv/installed"
}

# need_node: sets $node_modules to the folder with ESLint and TypeScript.
need_node() {
    local folder=${tools%/scripts/tools}/target/node
    node_modules=$folder/node_modules
    need node nodejs
    cmp -s "$tools/package-lock.json" "$node_modules/.installed" && return
    need npm
    mkdir -p "$folder"
    cp "$tools/package.json" "$tools/package-lock.json" "$folder"
    (cd "$folder" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2)
    cp "$tools/package-lock.json" "$node_modules/.installed"
}

# need_faketime: exports the paths of the libraries with which the storm falsifies clocks.
need_faketime() {
    local library='/usr/lib/*/faketime/libfaketimeMT.so.1' ahead=$PWD/target/plain_wait.so
    [ -z "${PAYONCE_TEST_FAKETIME:-}" ] || return 0
    compgen -G "$library" >/dev/null || install_packages libfaketime
    mkdir -p target
    cc -shared -fPIC -Wall -Wextra -Werror tests/storm/rig/plain_wait.c -o "$ahead"
    PAYONCE_TEST_FAKETIME=$ahead:$(compgen -G "$library" | head -n 1)
    export PAYONCE_TEST_FAKETIME
}
