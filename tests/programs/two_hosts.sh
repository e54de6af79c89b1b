#!/bin/sh
# Runs a command on the first of two hosts, in new network, pid and mount namespaces and an empty folder.
# ./remote stands in for ssh: what it starts on the second host is no descendant of its caller.
set -eu
export OMPI_MCA_plm_rsh_agent="$PWD/remote" OMPI_MCA_oob_tcp_if_include=link0 OMPI_MCA_btl_tcp_if_include=link0
ip link set lo up
mkfifo requests
unshare --net --uts sh -c 'hostname second; touch ready; while :; do sh requests </dev/null; done' &
until [ -e ready ]; do sleep 0.05; done
ip link add name link0 type veth peer name link0 netns $!
ip address add 10.99.0.1/24 dev link0
ip link set link0 up
nsenter --target $! --net sh -c 'ip link set lo up; ip address add 10.99.0.2/24 dev link0; ip link set link0 up'

cat >remote <<'END'
#!/bin/sh
shift
printf '%s\n' "$* &" >requests
exec sleep 600
END
chmod +x remote
"$@"
