# shellcheck shell=bash
# Installs the peers into $venv, beside the folder $benches, unless they are there.
venv=$benches/.venv
requirements=$benches/peers/requirements.txt

# The copy of the requirements is made last, so an interrupted install starts again.
if ! cmp -s "$requirements" "$venv/requirements.txt"; then
    python3 -m venv "$venv"
    "$venv/bin/pip" install --disable-pip-version-check --requirement "$requirements" >&2
    cp "$requirements" "$venv/requirements.txt"
fi
