#!/usr/bin/env bash
set -euo pipefail
here="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
echo "$# arguments, the last ${!#}; $(tail -n +2 "$here/../data/cities.csv" | wc -l) cities"
