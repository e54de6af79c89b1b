#!/bin/sh
# Runs a command beside a Slurm of two nodes. Call it in new network, pid and mount namespaces, in an empty folder.
set -eu
here=$PWD/slurm
mkdir -p "$here"
chmod 755 "$PWD" "$here"
ip link set lo up
# Name lookups fail on a host that has no address but loopback.
ip link add left type veth peer name right
ip address add 10.99.0.1/24 dev left
ip link set left up

head -c 128 /dev/urandom >"$here/key"
chmod 600 "$here/key"
munged --force --key-file="$here/key" --socket="$here/munge" --pid-file="$here/munge.pid" --log-file="$here/munge.log" \
    --seed-file="$here/seed" 2>/dev/null

export SLURM_CONF="$here/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$here/munge
StateSaveLocation=$here
SlurmctldPidFile=$here/controller.pid
SlurmdPidFile=$here/%n.pid
SlurmdSpoolDir=$here/%n
SlurmctldLogFile=$here/controller.log
SlurmdLogFile=$here/%n.log
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=n1 NodeHostname=n1 NodeAddr=127.0.0.1 Port=7001 CPUs=4
NodeName=n2 NodeHostname=n2 NodeAddr=127.0.0.1 Port=7002 CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
slurmctld
for node in n1 n2; do
    mkdir "$here/$node"
    unshare --uts sh -c "hostname $node; slurmd -N $node"
done
until [ "$(sinfo --noheader --states=idle --format=%D 2>/dev/null)" = 2 ]; do sleep 0.1; done
"$@"
