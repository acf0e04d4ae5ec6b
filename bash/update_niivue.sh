#!/usr/bin/env bash
# Copies NiiVue from its npm package into the report's assets, with the licences of what it bundles.
# Usage: bash bash/update_niivue.sh    (needs npm; change the version and checksum below first)
set -euo pipefail
version=0.69.0
sha256=47b896b77ec4a5be3ef1949c33ad393b6f45629921f326c279000bcf51bdb4af
with_licence=0.30.0 # Later packages leave out the licence's text.

assets=$(cd "$(dirname "${BASH_SOURCE[0]}")/../mstk/report/assets" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
npm install --silent --ignore-scripts --omit=optional --prefix . "@niivue/niivue@$version"
bundle=node_modules/@niivue/niivue/dist/niivue.umd.js
echo "$sha256  $bundle" | shasum --algorithm 256 --check --quiet
cp "$bundle" "$assets"
{
    printf 'niivue.umd.js is @niivue/niivue %s, unchanged.\n\n' "$version"
    tar -xzOf "$(npm pack --silent "@niivue/niivue@$with_licence")" package/LICENSE
    find node_modules -iname 'licen[cs]e*' | sort | while read -r file; do
        printf '\n\n===== Its dependency %s =====\n\n' "$(dirname "${file#node_modules/}")"
        cat "$file"
    done
} >"$assets/niivue.LICENSE.txt"
