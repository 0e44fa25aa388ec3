#!/bin/bash
# Prints the path of a MinIO server: the one on PATH, or else conda-forge's, which it puts in build/.
set -euo pipefail
own=$(realpath -m "$(dirname "$0")/../build/minio")

command -v minio && exit
"$(dirname "$0")/conda-forge.sh" "$own" minio-server
echo "$own/bin/minio"
