#!/bin/sh
# Prints the sum of a CSV file's second column.
awk -F, 'NR > 1 { sum += $2 } END { print sum }' "$1"
