#!/usr/bin/env bash
# Runs the Autobahn conformance suite against the core. Arguments narrow it to some cases, as in '6.4.*'.
set -euo pipefail
cd "$(dirname "$0")/../.."

# The suite runs on Python 2.7 only. It is installed once, and shared by all clones.
version=25.10.1
home="${XDG_CACHE_HOME:-$HOME/.cache}/millrace/autobahn-$version"

install_suite() {
  local python
  rm -rf "$home"
  if command -v micromamba >/dev/null; then
    echo "Installing Python 2.7 and the Autobahn suite in $home"
    micromamba create --quiet --yes --prefix "$home/python" --channel conda-forge python=2.7 pip
  elif python=$(python2.7 -c 'import pip, sys; print(sys.executable)' 2>/dev/null); then
    echo "Installing the Autobahn suite in $home"
    mkdir -p "$home/python/bin"
    ln -s "$python" "$home/python/bin/python"
  else
    echo 'The Autobahn suite needs Python 2.7 with pip, or micromamba to fetch it with.' >&2
    echo 'Install either and run this again: "pyenv install 2.7 && pyenv shell 2.7", or "brew install micromamba".' >&2
    exit 1
  fi
  "$home/python/bin/python" -m pip install --quiet --prefer-binary --no-warn-script-location --user \
    "autobahntestsuite==$version"
  touch "$home/installed"
}

# Makes pip's --user, and Python's imports, mean this folder.
export PYTHONUSERBASE="$home/packages" PYTHONWARNINGS=ignore
[[ -e $home/installed ]] || install_suite
exec node test/autobahn/main.js "$home/python/bin/python" "$@"
