#!/bin/sh
# Checks each model in full, then once for each fault that can be planted in it. Needs spin and a C compiler.
set -eu
command -v spin >/dev/null || { echo 'spin is not installed: apt-get install spin' >&2; exit 1; }
models=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# A process that waits for ever is a lost message, not an error: hence -E.
search() { FAULT=$1 ./pan -E -w24 >report 2>&1 || true; }
fail() { cat report; echo "FAILED: $1"; exit 1; }

check() {
  model=$1
  shift
  cp "$models/$model.pml" .
  spin -a "$model.pml" >report || fail "$model does not parse"
  # The fault is read by embedded C, which the partial-order reduction cannot see through.
  cc -O1 -w -DSAFETY -DNOREDUCE -o pan pan.c
  search 0
  grep -q 'errors: 0' report || fail "$model breaks a claim"
  if grep -qE 'not completed|depth too small' report; then fail "$model was not searched in full"; fi
  echo "$model: holds in all $(awk '/states, stored/ { print $1 }' report) states"
  for fault in "$@"; do
    search "$(awk -v name="$fault" '$1 == "#define" && $2 == name { print $3 }' "$model.pml")"
    grep -q 'assertion violated' report || fail "$model: the planted fault $fault was not found"
    echo "  planted fault found: $fault"
  done
}

check register ACCEPT_BELOW_PROMISE NO_WRITE_BACK STALE_VOTERS MANY_VOTERS_AT_ONCE RENEW_UNCHECKED
check leases NO_FENCE ACKNOWLEDGE_ALONE READ_WITHOUT_LEASE LEASE_FROM_ARRIVAL GRANT_FULL_LENGTH \
  SUCCESSOR_DOES_NOT_WAIT GRANT_WHILE_EVICTING
check crash READ_UNCONFIRMED TAKE_EARLIER_PROBE LEASE_FROM_ANSWER ANSWER_AFTER_FENCE HEIR_DOES_NOT_WAIT \
  RESTART_FORGETS
