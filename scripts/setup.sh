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

index_option() {
    local index=
    while (($#)); do
        case $1 in
            --index-url) index=${2:-} ;;
            --index-url=*) index=${1#*=} ;;
        esac
        shift
    done
    echo "$index"
}

# Prints the first variable or file that tells uv where packages come from.
uv_setting() {
    local name file shared folder=$root files=()
    for name in UV_DEFAULT_INDEX UV_INDEX_URL UV_INDEX UV_EXTRA_INDEX_URL UV_FIND_LINKS; do
        [[ -z ${!name:-} ]] || { echo "$name"; return; }
    done
    if [[ -n ${UV_CONFIG_FILE:-} ]]; then
        files=("$UV_CONFIG_FILE")
    elif [[ ! ${UV_NO_CONFIG:-} =~ ^(1|y|yes|t|true|on)$ ]]; then
        while [[ -n $folder ]]; do
            files+=("$folder/uv.toml" "$folder/pyproject.toml")
            folder=${folder%/*}
        done
        IFS=: read -ra shared <<<"${XDG_CONFIG_HOME:-${HOME:-}/.config}:${XDG_CONFIG_DIRS:-/etc/xdg}:/etc"
        files+=("${shared[@]/%//uv/uv.toml}")
    fi
    local keys='\[\[(tool\.uv\.)?index\]\]|(index|(extra-)?index-url|find-links)\s*=\s*\S|no-index\s*=\s*true'
    for file in ${files[@]+"${files[@]}"}; do
        [[ $file != */pyproject.toml ]] || grep -qsE '^\s*\[+tool\.uv\b' "$file" || continue
        ! grep -qsE "^\s*($keys)" "$file" || { echo "$file"; return; }
    done
}

# uv's main index as pip takes it. uv allows NAME=URL, and finds that name's credentials in variables.
uv_index_for_pip() {
    "$venv/bin/python" - <<'PYTHON'
import os, re
from urllib.parse import quote

chosen = os.environ.get("UV_DEFAULT_INDEX") or os.environ["UV_INDEX_URL"]
name, url = re.fullmatch(r"(?:([\w.-]+)=)?(.*)", chosen).groups("")
prefix = "UV_INDEX_" + re.sub("[^A-Z0-9]", "_", name.upper())
parts = [quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")]
print(re.sub("://([^/]*@)?", f"://{':'.join(parts)}@", url, count=1) if any(parts) else url)
PYTHON
}

# pip and uv hide a password, but print a token that stands in an index's path or query.
hide_secrets() {
    "$venv/bin/python" -uc '
import re, sys

for line in sys.stdin.buffer:
    line = re.sub(rb"(https?://).*@", rb"\1", line)
    line = re.sub(rb"(https?://[\w.:\[\]-]*)[/?]\S*", rb"\1/****", line)
    line = re.sub(rb"(with url:|Retrying .*:) /\S*", rb"\1 /****", line)
    sys.stdout.buffer.write(line)
'
}

# Installs with whichever of pip and uv has been told of an index, so that it reads its own settings.
install_tool() {
    local index setting pip=("$venv/bin/python" -m pip --disable-pip-version-check)
    index=$(index_option "$@")
    index=${index:-${PIP_INDEX_URL:-}}
    setting=$(uv_setting)
    if [[ -n $index || -z $setting ]]; then
        :
    elif [[ $setting != UV_DEFAULT_INDEX && $setting != UV_INDEX_URL ]] &&
        grep -qiE "^(global|install|:env:)\.(index-url=|no-index='(1|y|t|on))" <<<"$("${pip[@]}" config list)"; then
        echo "warning: $setting is not used to set up: pip's settings name the index." >&2
    elif command -v uv >/dev/null; then
        uv pip install --quiet --python "$venv/bin/python" "${wanted[@]}"
        return
    elif [[ $setting == UV_DEFAULT_INDEX || $setting == UV_INDEX_URL ]]; then
        index=$(uv_index_for_pip) || return
    else
        echo "$setting names an index for uv, which is not on PATH. Install uv, or set PIP_INDEX_URL." >&2
        return 1
    fi
    [[ -z $index ]] || export PIP_INDEX_URL=$index
    "${pip[@]}" install --quiet "${wanted[@]}"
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
    (set -o pipefail && cd "$root" && { install_tool "$@" 2>&1 >&3 | hide_secrets; } 3>&2 >&2) ||
        give_up "The tool's dependencies could not be installed. Check the package index and run this again."
    "$venv/bin/python" -m compileall -q "$root/scripts" >&2  # Even where Python is told not to write bytecode.
    touch "$stamp$extras"
fi
PATH=$venv/bin:$PATH
