#!/bin/sh
# Install gensim for the given Python (default: the one on the PATH). It needs a C++ compiler.
#
# gensim has no wheel for Python 3.14, and its source release does not build as it is: its generated
# C is too old, and the Cython source of one extension, for edit distances, is missing (gensim's
# issues 3634 and 3640). So the C is generated again, and that extension is left out.
set -eu
python=${1:-python}
version=4.4.0

"$python" -m pip show --quiet gensim 2>/dev/null && exit
if ! command -v c++ >/dev/null; then
    echo "gensim needs a C++ compiler: install g++, and run $0 $python" >&2
    exit 1
fi
echo "Building gensim $version, which takes a minute."
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
"$python" -m pip download --quiet --no-deps --no-binary gensim --dest "$folder" "gensim==$version"
tar -xzf "$folder"/gensim-*.tar.gz -C "$folder" --strip-components 1
find "$folder/gensim" \( -name '*.c' -o -name '*.cpp' \) -delete
sed -i /fastss/d "$folder/setup.py"
sed -i /levenshtein/d "$folder/gensim/similarities/__init__.py"
"$python" -m pip install --quiet "$folder"
