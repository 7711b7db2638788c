#!/bin/sh
# Fuzzes one parser, starting from the files in the given folders. Needs clang and libFuzzer.
set -eu
[ $# -ge 2 ] || { echo "usage: $0 npy|nifti|dicom|tiff|safetensors SECONDS [SEEDS...]" >&2; exit 2; }
target=$1 seconds=$2
shift 2
root=$(cd "$(dirname "$0")/../.." && pwd)
build=${BUILD:-$root/build/fuzz}

CC=clang CXX=clang++ CFLAGS=-fsanitize=fuzzer-no-link CXXFLAGS=-fsanitize=fuzzer-no-link \
    cmake -S "$root" -B "$build" -DCMAKE_BUILD_TYPE=Debug \
    -DDP_FUZZ=ON -DDP_SANITIZE=ON -DDP_BUILD_TESTS=ON --log-level=WARNING
cmake --build "$build" --target "fuzz_$target"
mkdir -p "$build/corpus-$target"
# A small compressed file can rightly hold an image of gigabytes.
"$build/fuzz_$target" -max_total_time="$seconds" -max_len=16384 -timeout=30 -rss_limit_mb=12000 \
    -artifact_prefix="$build/" "$build/corpus-$target" "$@"
