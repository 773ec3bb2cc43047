# Sourced by the scripts beside it: goes to the checkout, and finds the build folder and guest toolchain.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Outside the checkout, so that a fresh clone does not compile wasmtime again.
cache="${XDG_CACHE_HOME:-$HOME/.cache}/skillhost"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$cache/target}"

SKILLHOST_GUEST_TOOLCHAIN="$(scripts/guest-toolchain)"
export SKILLHOST_GUEST_TOOLCHAIN
