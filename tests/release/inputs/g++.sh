#!/bin/sh
# This machine's g++ under a fixed version, because a fingerprint holds the compiler's version.
if [ "$1" = --version ]; then echo "g++ (pinned) 1.0"; else exec ${REAL_CXX:-g++} "$@"; fi
