#!/bin/sh
# Before dpkg or rpm unpacks this release, asks the one that is installed whether it may be replaced.
set -e

if [ "$1" != abort-upgrade ] && [ -x /usr/lib/cistern/package-guard ]; then
  /usr/lib/cistern/package-guard upgrade @formats@
fi
