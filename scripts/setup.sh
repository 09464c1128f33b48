# Shared by the two commands beside it: a virtual environment in .venv, and Debian packages where they are missing.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

apt_install() {
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    if ! command -v apt-get >/dev/null; then
        echo "Please install $* and run this again." >&2
        exit 2
    fi
    echo "Installing $* from the system's packages." >&2
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

make_venv() {
    local python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "Redraft needs Python 3.11 or later; set PYTHON to one." >&2
        exit 2
    fi
    if [ ! -x .venv/bin/pip ]; then
        "$python" -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
        "$python" -m venv .venv
        # The pip that comes with Python 3.11 takes twice as long.
        .venv/bin/pip install --quiet --constraint constraints.txt --upgrade pip
    fi
}

# install EXTRAS [PIP_OPTION...]: put Redraft into .venv, unless it is there already as the project's files describe it.
install() {
    local stamp=".venv/installed-${1:-base}" wanted
    make_venv
    wanted=$(cat pyproject.toml constraints.txt | cksum)
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing Redraft into .venv." >&2
        .venv/bin/pip install --quiet --constraint constraints.txt --editable ".${1:+[$1]}" "${@:2}"
        echo "$wanted" >"$stamp"
    fi
    PATH="$PWD/.venv/bin:$PATH"
}
