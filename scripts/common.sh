# shellcheck shell=bash
# Sourced by every script: stops at the first failure, and works from the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Where scripts/setup puts Rust and micromamba. Rustup's cargo must win over a distribution's old one.
export PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH:$HOME/.local/bin"
