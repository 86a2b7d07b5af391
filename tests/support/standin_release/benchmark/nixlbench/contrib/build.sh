#!/bin/bash
# A stand-in for a NIXL release's container build. It takes the same options and builds no NIXL.
here=$(dirname "$0")
base=python tag=3.12-slim arch=$(uname -m)
arguments=(--build-context "nixl=$here/../../..")
while [ $# -gt 0 ]; do
    case $1 in
    --no-cache) arguments+=("$1"); shift; continue ;;
    --arch) arch=$2 ;;
    --base-image) base=$2 ;;
    --base-image-tag) tag=$2 ;;
    --build-type) arguments+=(--build-arg "BUILD_TYPE=$2") ;;
    --tag) arguments+=(--tag "$2") ;;
    --ucx) arguments+=(--build-context "ucx=$2" --build-arg UCX=custom) ;;
    *) echo "ERROR: Unknown option: $1" >&2; exit 1 ;;
    esac
    shift 2
done
docker build --progress plain --platform "linux/$arch" --file "$here/Dockerfile" \
    --build-arg "BASE=$base:$tag" "${arguments[@]}" "$here/.."
