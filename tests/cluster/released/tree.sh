#!/bin/bash
# Fills a directory with one of everything that a buffer stores, the same each time: tree.sh DIRECTORY SEED
set -euo pipefail
umask 022
mkdir -p "$1/sub/empty" && cd "$1"
yes "large $2" | head -c 3M >large || true
echo patch | dd of=large bs=1 seek=70000 conv=notrunc status=none
echo "small $2" >gone && mv gone sub/small && chmod 640 sub/small
ln sub/small hard && ln -s sub/small soft
truncate -s 2M sparse && echo end >>sparse
setfattr -n user.seed -v "$2" large
find . -exec touch -h -d '2026-01-02 03:04:05.678 UTC' {} +
