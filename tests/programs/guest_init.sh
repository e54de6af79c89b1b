#!/bin/busybox sh
# shellcheck shell=sh
# The first process of the emulated machine. It serves requests from the serial port, one at a time.
#
# A request is a line with a folder and a length, then that many bytes of the folder's archive. The script in it is run.
# The reply is a line with a length, then an archive of the results.
/bin/busybox mkdir -p /proc /dev /tmp /sbin /usr/sbin
/bin/busybox --install -s
mount -t proc proc /proc
mount -t devtmpfs dev /dev
exec </dev/ttyAMA0 >/dev/ttyAMA0 2>/dev/null
stty raw -echo
export PATH=/usr/bin:/bin HOME=/tmp
echo ready
while read -r folder length; do
    mkdir -p "$folder"
    cd "$folder" || break
    head -c "$length" | tar -xz
    setsid sh guest.sh </dev/null
    echo $? >guest.status
    find . \( -name 'guest.*' -o -name '*.ldtrace' \) -exec tar -c {} + | gzip >/reply
    wc -c </reply
    cat /reply
done
