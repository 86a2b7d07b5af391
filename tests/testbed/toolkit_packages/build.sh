# Builds stand-ins for the toolkit's four packages into signed repositories with NVIDIA's layout.
set -eu
umask 022
export HOME=/root GNUPGHOME=/root/keys
mkdir -m 700 $GNUPGHOME
gpg --quiet --batch --passphrase '' --quick-generate-key "Stand-in toolkit" rsa3072 sign never
chmod 755 /repository
gpg --armor --export > /repository/gpgkey
debs=/repository/stable/deb/amd64 rpms=/repository/stable/rpm/x86_64
mkdir -p $debs $rpms

package() {
    name=$1 needs=$2 tree=/tmp/$1-$version
    shift 2
    mkdir -p "$tree/usr/bin" "$tree/usr/share/$name"
    echo "$version" > "$tree/usr/share/$name/version"
    for program in "$@"; do install "/sources/$program" "$tree/usr/bin"; done
    {
        printf 'Name: %s\nVersion: %s\nRelease: 1\nAutoReq: no\n' "$name" "$version"
        printf 'Summary: A stand-in\nLicense: Apache-2.0\n'
        for needed in $needs; do echo "Requires: $needed = $version-1"; done
        printf '%%description\n%%install\ncp -R %s/usr %%{buildroot}\n%%files\n' "$tree"
        (cd "$tree"; find usr -type f | sed 's|^|/|')
    } > /tmp/spec
    rpmbuild --quiet -bb --define "_rpmdir ${rpms%/*}" --define '__os_install_post %nil' /tmp/spec
    mkdir "$tree/DEBIAN"
    {
        printf 'Package: %s\nVersion: %s-1\nArchitecture: amd64\n' "$name" "$version"
        printf 'Maintainer: The nixlops project\nDescription: A stand-in\n'
        [ -z "$needs" ] || echo "Depends: $(echo "$needs" | sed -E "s/ /, /; s/[a-z0-9-]+/& (= $version-1)/g")"
    } > "$tree/DEBIAN/control"
    if [ "$name" = nvidia-container-toolkit-base ]; then
        printf '#!/bin/sh\nnvidia-ctk config --in-place\n' > "$tree/DEBIAN/postinst"
        chmod 755 "$tree/DEBIAN/postinst"
    fi
    dpkg-deb --build "$tree" $debs > /dev/null
}

# With one that is newer than the default, so that an unpinned install would show.
for version in 1.19.1 1.20.0 1.21.0; do
    package libnvidia-container1 ""
    package libnvidia-container-tools libnvidia-container1 nvidia-container-cli
    package nvidia-container-toolkit-base "" nvidia-ctk nvidia-container-runtime
    package nvidia-container-toolkit "nvidia-container-toolkit-base libnvidia-container-tools"
done

cd $debs
apt-ftparchive packages . > Packages
apt-ftparchive release . | gpg --clearsign > /tmp/InRelease
mv /tmp/InRelease .
createrepo_c --quiet $rpms
gpg --armor --detach-sign $rpms/repodata/repomd.xml
