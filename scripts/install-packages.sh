#!/bin/sh
# Installs the Debian or Ubuntu packages that a job needs and the machine lacks.
set -eu

packages=
for job in "$@"; do
    case $job in
    build) more="build-essential cmake pkg-config libcjson-dev libdcmtk-dev libjpeg-dev
                 libnifti2-dev libopenjp2-7-dev libpng-dev libtiff-dev zlib1g-dev" ;;
    python) more="python3-venv" ;;
    test) more="libcmocka-dev dcm2niix dicom3tools" ;;
    browser) more=$(grep -qx ID=debian /etc/os-release && echo chromium || :) ;; # a snap on Ubuntu
    deb) more="dpkg-dev file" ;;
    slurm) more="munge slurm-client slurmctld slurmd" ;;
    lint) more="clang clang-format clang-tidy git libclang-rt-dev libcmocka-dev libomp-dev llvm" ;;
    *) echo "usage: $0 build|python|test|browser|deb|slurm|lint..." >&2 && exit 2 ;;
    esac
    packages="$packages $more"
done

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu; assuming you have the equivalents of:" $packages >&2
    exit 0
fi

missing=
for package in $packages; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing$missing" >&2
[ "$(id -u)" = 0 ] && sudo= || sudo=sudo
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
