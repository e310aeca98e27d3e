#!/usr/bin/env bash
# Runs the nvcc command in its arguments, and fails if ptxas gives a kernel more than a few words of
# local memory. Spilled registers, or an array that has left them, cost a kernel its speed.
set -o pipefail
"$@" -Xptxas=-v 2>&1 | awk '
  /Function properties for/ { kernel = $NF }
  /bytes stack frame/ {
    if ($1 > 96) { print "error: " kernel " has " $0; failed = 1 }
    next
  }
  !/^ptxas info/ { print }
  END { exit failed }'
