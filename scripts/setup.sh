# Sourced by the scripts beside it. Makes .venv/ in the clone, with the tool installed, and puts it on PATH.
# The caller sets $extras ("" or "[dev]") and passes its own arguments on.

root=$(cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.." && pwd)
venv=$root/.venv

give_up() {
    echo "error: $1" >&2
    exit 3
}

find_python() {
    for python in ${PYTHON:+"$PYTHON"} python3 python3.13 python3.12 python3.11 python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

# pip reads its own settings; an index named to the tool or to uv has to be handed to it.
chosen_index() {
    local index=${PIP_INDEX_URL:-${UV_DEFAULT_INDEX:-${UV_INDEX_URL:-}}}
    while (($#)); do
        case $1 in
            --index-url) index=${2:-} ;;
            --index-url=*) index=${1#*=} ;;
        esac
        shift
    done
    [[ $index =~ ^[[:alnum:]_.-]+=(.*) ]] && index=${BASH_REMATCH[1]}  # uv allows NAME=URL.
    echo "$index"
}

command -v git >/dev/null || give_up "git is not installed. Install git 2.32 or later."

# A repository that `vllm-patchset init` started has no copy of the tool, and says in tool.txt where it comes from.
if [[ -e $root/scripts/tool.txt ]]; then
    grep -qv '^\s*\(#\|$\)' "$root/scripts/tool.txt" || give_up "Put vllm-patchset's git URL or wheel in scripts/tool.txt."
    inputs=("$root/scripts/tool.txt")
    wanted=(--requirement scripts/tool.txt)
else
    inputs=("$root/pyproject.toml" "$root/scripts/constraints.txt")
    wanted=(--constraint scripts/constraints.txt --editable ".$extras")
fi

# A stamp names what was installed and where, so a moved clone or a changed dependency sets up again.
stamp=$venv/.ready-$({ echo "$root"; cat "${inputs[@]}"; } | git hash-object --stdin)
if [[ ! -x $venv/bin/python || ! ( -e $stamp$extras || -e "${stamp}[dev]" ) ]]; then
    echo "==> Setting up $venv" >&2
    python=$(find_python) || give_up "Python 3.11 or later is needed. Put it on PATH, or name it in \$PYTHON."
    if [[ ! -x $venv/bin/python || ! -e $stamp ]]; then
        "$python" -m venv --clear "$venv" >&2 || give_up "Cannot make $venv. On Debian, install python3-venv."
    fi
    (
        cd "$root"
        index=$(chosen_index "$@")
        [[ -z $index ]] || export PIP_INDEX_URL=$index
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "${wanted[@]}" >&2
    ) || give_up "pip could not install the tool's dependencies. Check the package index and run this again."
    "$venv/bin/python" -m compileall -q "$root/scripts" >&2  # Even where Python is told not to write bytecode.
    touch "$stamp$extras"
fi
PATH=$venv/bin:$PATH
